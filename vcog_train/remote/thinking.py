"""A reasoning effort and a thinking budget, as each provider's request takes them."""

from dataclasses import dataclass

from vcog_train.config import Api, Teacher
from vcog_train.errors import UserError

_ANTHROPIC_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_HIGHEST_TEMPERATURE = {"openai": 2, "anthropic": 1}


@dataclass(frozen=True)
class Thinking:
    provider: str
    section: str  # of the settings
    effort: str | None
    budget: int | None

    @classmethod
    def of(cls, provider: str, settings: Api) -> "Thinking":
        section = "data.teacher" if isinstance(settings, Teacher) else "api"
        effort, budget = settings.reasoning_effort, settings.thinking_budget
        if provider == "openai" and budget:
            raise UserError(f"OpenAI's protocol has no {section}.thinking_budget: use {section}.reasoning_effort")
        if provider == "anthropic" and effort and effort not in _ANTHROPIC_EFFORTS:
            raise UserError(
                f"Anthropic's protocol has no {section}.reasoning_effort={effort}: "
                f"choose from {', '.join(_ANTHROPIC_EFFORTS)}"
            )
        return cls(provider, section, effort, budget)

    @property
    def given(self) -> dict[str, str | int]:
        values = {"reasoning_effort": self.effort, "thinking_budget": self.budget}
        return {name: value for name, value in values.items() if value}

    def __str__(self) -> str:
        return " with ".join(f"{self.section}.{name}={value}" for name, value in self.given.items())

    @property
    def parameters(self) -> dict[str, object]:
        if self.provider == "openai" or not self.given:
            return {**self.given}
        # On some of Anthropic's models, an effort alone leaves thinking off.
        thinking = {"type": "enabled", "budget_tokens": self.budget} if self.budget else {"type": "adaptive"}
        return {"thinking": thinking, **({"output_config": {"effort": self.effort}} if self.effort else {})}

    @property
    def fixes_temperature(self) -> bool:
        """Anthropic's models think only at their default, which is 1."""
        return self.provider == "anthropic" and bool(self.given)

    def check_temperature(self, temperature: float) -> None:
        if self.fixes_temperature and temperature not in (0, 1):
            raise UserError(f"with {self}, Anthropic's models take only a temperature of 1: leave out eval.temperature")
        if temperature > (highest := _HIGHEST_TEMPERATURE[self.provider]):
            raise UserError(f"eval.temperature={temperature:g} is too high: {self.provider}: takes at most {highest}")
