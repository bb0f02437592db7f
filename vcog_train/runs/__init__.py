"""The records of runs, evaluations and exports; finding a run; inheriting from one."""
