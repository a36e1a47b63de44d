"""The models that go into one file. If there are several, each part of the file names its model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from opscope._errors import UsageError
from opscope._profile.data import ProfileData
from opscope._profile.operator import unique_names
from opscope._text.values import require_time
from opscope._words import well_formed

Part = TypeVar("Part")


class Models:
    def __init__(self, profiles: Sequence[ProfileData]) -> None:
        names = unique_names([well_formed(each.model.name) for each in profiles])
        self.profiles = [
            replace(each, model=replace(each.model, name=name))
            for each, name in zip(profiles, names, strict=True)
        ]
        self.are_several = len(profiles) > 1
        self.name = ", ".join(names)
        self.time_unit = profiles[0].time_unit
        if any(each.time_unit != self.time_unit for each in profiles):
            self.require_time("a file with other models")

    def label(self, profile: ProfileData) -> str | None:
        """Return the name to put on this model's parts, or None if it is the only model."""
        return profile.model.name if self.are_several else None

    def joined(self, text_of: Callable[[ProfileData], str]) -> str:
        """Return the distinct texts of the models, such as their backends, as one text."""
        return ", ".join(dict.fromkeys(map(text_of, self.profiles)))

    def require_time(self, purpose: str) -> None:
        for profile in self.profiles:
            require_time(profile, purpose)

    def parts(
        self, part_of: Callable[[ProfileData, list[str]], Part], notes: list[str], left_out: str
    ) -> list[tuple[ProfileData, Part]]:
        """Call `part_of` for each model, with a list for that model's notes.

        `part_of` raises UsageError for a model that has nothing to export. Such a model is left out
        with the note `left_out`. If all models are such, the error is raised.
        """
        parts, errors = [], []
        for profile in self.profiles:
            own: list[str] = []
            try:
                parts.append((profile, part_of(profile, own)))
            except UsageError as error:
                errors.append(error)
                own = [left_out]
            notes += (labelled(self.label(profile), note) for note in own)
        if not parts:
            raise errors[0]
        return parts


def labelled(model: str | None, text: str) -> str:
    return text if model is None else f"{model}: {text}"
