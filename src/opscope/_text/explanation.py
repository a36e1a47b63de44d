"""Turns a `Diagnosis` from _analysis/causes.py into a paragraph about why a run was slow."""

from collections.abc import Iterator

from opscope._analysis.breakdown import Part
from opscope._analysis.causes import Diagnosis
from opscope._analysis.comparison import Comparison
from opscope._analysis.dimensions import larger_dimensions
from opscope._profile.operator import Operator
from opscope._profile.operator_names import known_name
from opscope._profile.runs import Novelty, Run, is_abandoned, is_launch_only, novelty_of
from opscope._text.evidence import cpu_time_sentences, off_cpu_sentence, sign_sentences
from opscope._text.values import duration, times
from opscope._words import counted, printable

_MAX_DIMENSIONS = 2


def slower_parts(diagnosis: Diagnosis) -> list[Part]:
    breakdown = diagnosis.comparison and diagnosis.comparison.breakdown
    return [part for part in breakdown.parts if part.excess_ns > 0] if breakdown else []


def explanation_text(diagnosis: Diagnosis) -> str:
    run, compared = diagnosis.run, diagnosis.comparison
    took = duration(run.duration_ns, diagnosis.profile.time_unit)
    name = f"Run {run.id}" if run.id else "A run"
    if run.tag is not None:
        name += f' (tag "{run.tag}")'
    if is_abandoned(run):
        sentences = [f"{name} never ended: {run.error}.", "How long it had run is not known."]
    elif run.error is not None:
        sentences = [f"{name} failed after {took}: {run.error.rstrip('. ')}."]
        if compared:
            sentences.append(f"That is {_ratio_to_baseline(compared)}.")
            if compared.is_slow:
                sentences += _largest_excess(compared)
    elif compared is None:
        first = ", and was its session's first" if novelty_of(run) == Novelty.FIRST_RUN else ""
        sentences = [
            f"{name} took {took}{first}.",
            "There is no ordinary run to compare it with"
            + (", so no cause is named." if diagnosis.cause is None else "."),
        ]
        if diagnosis.cause is not None:
            sentences.append("Its thread was kept off the CPU for most of that time.")
    else:
        sentences = [
            f"{name} took {took}, {_ratio_to_baseline(compared)}.",
            _verdict(diagnosis, compared),
            *sign_sentences(diagnosis, compared),
        ]
        if diagnosis.doubt != "not slow":
            sentences += [*_largest_excess(compared), *_other_evidence(diagnosis, compared)]
        sentences += _caveat(diagnosis, compared)
    if not is_abandoned(run):
        sentences += cpu_time_sentences(diagnosis)
    if is_launch_only(run):
        sentences.append("Its outputs stayed on the device, so it may have only launched the work.")
    return printable(" ".join(sentences))


def _ratio_to_baseline(compared: Comparison) -> str:
    baseline = compared.baseline
    count = len(baseline.runs.id)
    runs = counted(count, "run") if count else "earlier runs"
    which = {
        "same shapes": "with the same input shapes",
        "similar size": "with inputs of about its size",
        "any size": "with inputs of any size",
    }[baseline.basis]
    if compared.profile.is_imported:  # An imported profile has no input shapes for its runs.
        which = "in the file"
    ratio = times(compared.run.duration_ns, baseline.duration_ns)
    usually = duration(baseline.duration_ns, compared.profile.time_unit)
    return f"{ratio} the usual {usually} of {runs} {which}"


def _verdict(diagnosis: Diagnosis, compared: Comparison) -> str:
    run = diagnosis.run
    match diagnosis.cause or diagnosis.doubt:
        case "first_run":
            return "It was its session's first run, in which the runtime allocates and warms up."
        case "new_shape":
            return "It was the first run with these input shapes, which the runtime prepares for."
        case "larger_input":
            similar, support = diagnosis.similar, "the time is in proportion"
            if similar is None:
                support += ", though no other run of that size is known"
            elif not similar.baseline.is_doubtful:
                support = f"runs of that size usually take {duration(similar.baseline.duration_ns)}"
            return f"Its input was larger: {_size(compared)}, and {support}."
        case "loop_turns":
            return _turns(compared)
        case "off_cpu":
            return off_cpu_sentence(compared)
        case "one_operator":
            return "One operator was slow."
        case "outside_operators":
            return "The time went to the runtime's own work, or a wait, between operators."
        case "concurrency":
            subject = "Everything was slower" if compared.breakdown else "Runs are this slow"
            return f"{subject} with {_other_runs(run)} in flight."
        case "idle":
            subject = "Everything was slower" if compared.is_all_slower else "It was slower"
            return f"{subject} after {duration(run.idle_ns)} of idling, as caches and clocks cool."
        case "not slow":
            return "That is within the usual range, so it was not slow."
        case "likely off cpu":
            return (
                "Most other runs that lost about as much time were kept off the CPU, so no "
                "operator is blamed."
            )
        case "size or stall":
            return (
                f"Its input was larger ({_size(compared)}), but the time grew by more. No ordinary "
                "run of that size is known, so there is not enough evidence to tell its size from "
                "a stall."
            )
        case "too brief":
            return (
                f"An interrupt can cost the extra {duration(compared.excess_ns)}, so there is not "
                "enough evidence to name a cause."
            )
    everything = "Everything was slower, but there" if compared.is_all_slower else "There"
    return f"{everything} is not enough evidence to name a cause."


def _largest_excess(compared: Comparison) -> Iterator[str]:
    if compared.excess_ns <= 0:
        return
    if compared.breakdown is None:
        whose = "the usual runs" if compared.run.events else "it"
        yield f"Operators were not timed in {whose}, so they cannot be compared."
        return
    part = compared.breakdown.parts[0]
    unit = compared.profile.time_unit
    figures = (
        f"{duration(part.actual_ns, unit)} against the usual {duration(part.baseline_ns, unit)}"
    )
    if part.operator is None:
        place = "outside the recorded operators" if part.holds_unrecorded else "outside operators"
    else:
        place = f"in {_named(part.operator)}"
        if part.operator.parent is not None:
            place += f", inside {_named(part.operator.parent)}"
        if part.holds_unrecorded:
            place += ", or unrecorded operators inside it"
        elif any(each.parent is part.operator for each in compared.profile.operators):
            place += " itself, apart from the operators inside it"
    yield f"The largest excess was {place}: {figures}."
    if compared.run.truncated:
        yield "It had more events than were kept."


def _other_evidence(diagnosis: Diagnosis, compared: Comparison) -> Iterator[str]:
    """Yield sentences on what else was unusual in the run, and on what could not be ruled out."""
    run, cause, any_size = diagnosis.run, diagnosis.cause, diagnosis.any_size
    if compared.extra_turns and cause != "loop_turns":
        yield _turns(compared)
    has_said_off_cpu = cause == "off_cpu" or compared.lasting_loss_ns
    if not has_said_off_cpu and compared.explains_excess(compared.off_cpu_ns):
        yield off_cpu_sentence(compared)
    also = []
    if novelty_of(run) == Novelty.FIRST_RUN and cause != "first_run":
        also.append("was its session's first run")
    if novelty_of(run) == Novelty.NEW_SHAPE and cause != "new_shape":
        also.append("was the first with these input shapes")
    said = cause == "larger_input" or diagnosis.doubt == "size or stall"
    if any_size and any_size.is_larger and not said:
        also.append(f"had a larger input than most ({_size(any_size)})")
    if compared.has_high_concurrency and cause != "concurrency":
        also.append(f"had {_other_runs(run)} in flight")
    if compared.follows_idle and cause != "idle":
        also.append(f"came after {duration(run.idle_ns)} of idling")
    if also:
        yield f"It also {', and '.join(also)}."


def _caveat(diagnosis: Diagnosis, compared: Comparison) -> Iterator[str]:
    """Say so if the only runs of the run's size may be outliers themselves."""
    if diagnosis.similar is None or not (baseline := diagnosis.similar.baseline).is_doubtful:
        return
    if compared is diagnosis.similar:
        yield "There are too few runs of that size to be sure that this usual time is ordinary."
    else:
        took = duration(baseline.duration_ns, diagnosis.profile.time_unit)
        count = len(baseline.runs.id)
        runs = "other run" if count == 1 else f"{count:,} other runs"
        yield f"The only {runs} of about its size took {took}, which may be unusual too."


def _turns(compared: Comparison) -> str:
    loop = compared.extra_turns
    assert loop is not None
    at_least = "at least " if compared.run.truncated else ""
    return (
        f"The loop {_named(loop.operator)} turned {at_least}{counted(loop.actual, 'time')}, "
        f"against the usual {loop.baseline:,}."
    )


def _other_runs(run: Run) -> str:
    return counted((run.concurrency or 1) - 1, "other run")


def _size(compared: Comparison) -> str:
    larger = larger_dimensions(
        compared.profile.dimensions, compared.run.input_shapes, compared.baseline.shapes
    )
    sizes = [f"{name} was {size:,} against the usual {usual:,}" for name, size, usual in larger]
    return ", ".join(sizes[:_MAX_DIMENSIONS]) or f"{compared.size_ratio:,.1f} times the usual size"


def _named(operator: Operator) -> str:
    return f'"{known_name(operator)}"' + (f" ({operator.op_type})" if operator.op_type else "")
