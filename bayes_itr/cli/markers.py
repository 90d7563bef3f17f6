"""`bayes-itr markers`: one marker's indices, from a plan or from published numbers."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bayes_itr.cli.shared import one_message, print_remarks
from bayes_itr.errors import InputError


def _option(panel: str, help: str | None = None, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel)


_RATES, _RATIOS = "From response rates, such as 0.607, or counts, such as 37/61", "From hazard ratios, treated/control"
_Rate = Annotated[str | None, _option(_RATES, metavar="RATE")]
_Ratio = Annotated[float | None, _option(_RATIOS)]
_Events = Annotated[int | None, _option(_RATIOS, "Events in that stratum, in both arms.")]
_Limits = Annotated[tuple[float, float] | None, _option(_RATIOS, "Or the ratio's interval.", "LOWER UPPER")]


def markers(
    plan: Annotated[str | None, typer.Argument(help="A plan that lists markers, to use its patients' data.")] = None,
    positive_treated: _Rate = None,
    positive_control: _Rate = None,
    negative_treated: _Rate = None,
    negative_control: _Rate = None,
    positive_hr: _Ratio = None,
    negative_hr: _Ratio = None,
    positive_events: _Events = None,
    negative_events: _Events = None,
    positive_interval: _Limits = None,
    negative_interval: _Limits = None,
    interval_level: Annotated[float | None, _option(_RATIOS, "Of those intervals. Default: 0.95.")] = None,
    treated_share: Annotated[float | None, _option(_RATIOS, "Of patients, if events are given. Default: 0.5.")] = None,
    better: Annotated[str | None, _option(_RATIOS, "lower, if the event is good. Default: higher.")] = None,
    prevalence: Annotated[str | None, typer.Option(help="Marker-positive patients: 0.575, or 134/233.")] = None,
    plot: Annotated[Path | None, typer.Option(help="A PNG, SVG or PDF file for the figure of the assumption.")] = None,
) -> None:
    """How well one marker picks out the patients who benefit: ppv, npv, sensitivity and specificity."""
    with one_message():
        from bayes_itr.markers.typed import from_typed
        from bayes_itr.outputs import check_figure_format, check_targets, write_figure

        rates = {"positive_treated": positive_treated, "positive_control": positive_control}
        rates |= {"negative_treated": negative_treated, "negative_control": negative_control}
        ratios = {"positive": positive_hr, "positive_events": positive_events, "positive_interval": positive_interval}
        ratios |= {"negative": negative_hr, "negative_events": negative_events, "negative_interval": negative_interval}
        others = {"interval_level": interval_level, "treated_share": treated_share, "better": better}
        given = [{key: value for key, value in one.items() if value is not None} for one in (rates, ratios | others)]
        if plan and (any(given) or prevalence):
            raise InputError("With a plan, the numbers come from its patients. Give no option but --plot.")
        if plot:
            check_figure_format(plot)
            check_targets([plot])
        if plan:
            from bayes_itr.plan import read_plan

            if not (stated := read_plan(plan)).markers:
                raise InputError(f"The plan {plan} names no marker. Add [[markers]], with column and positive.")
            if plot and len(stated.markers) > 1:
                raise InputError("--plot draws one marker, and this plan has several. The report of run draws all.")
            check_targets([plot] if plot else [], stated.inputs)
            print_remarks(stated.study)
            found = [marker.findings(stated.study, stated.seed) for marker in stated.markers]
        else:
            found = [from_typed(given[0], given[1], prevalence)]
        if plot:
            write_figure(found[0].performance.plot(), plot)
        typer.echo("\n\n".join(str(part) for performance, curves in found for part in (performance, *curves)))
