"""The report's figures, as plain plotly.js specifications: plotly's Python classes take longer than scoring does."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...onboard import Status
from ...onboard.units import Array
from ..pairing import interpolate, lengths
from ..runs import Run
from ..scorecard import Scorecard
from .decimation import envelope, spans, thin

Spec = dict[str, Any]

BLUE, PALE_BLUE, INK, ORANGE, RED, GREEN = (
    "#2f7df6",
    "rgba(47,125,246,0.2)",
    "#1f2933",
    "#e8890c",
    "#dc2626",
    "#15935b",
)
PHASES = {Status.REST: "#b8c2cc", Status.TAKEOFF: GREEN, Status.FLIGHT: BLUE, Status.LANDING: ORANGE}
STATES = (Status.TRIMMED, Status.AIDED)
FAULTS = [flag for flag in Status if flag not in (*PHASES, *STATES)]
SIGMAS_95 = 1.96
PANEL_PX, LANE_PX, TITLE_PX, TOOLBAR_PX, FOOT_PX = 125, 20, 38, 20, 45
STYLE = {"font": {"family": "system-ui, sans-serif", "size": 12, "color": INK}}
AXIS = {"gridcolor": "#e8ecf1", "zerolinecolor": "#cbd2d9"}
LEGEND = {"orientation": "h", "x": 1, "xanchor": "right", "yanchor": "bottom", "bgcolor": "rgba(0,0,0,0)"}


@dataclass(frozen=True)
class Panel:
    """One of the plots that share the time axis."""

    title: str
    traces: list[Spec]
    axis: Spec
    height_px: int = PANEL_PX


def figures(run: Run, card: Scorecard | None) -> dict[str, Spec]:
    """By the id of the element that shows each."""
    if card:
        t = card.comparison.reference.t
        paths = [("Reference", INK, card.comparison.reference.position), ("Estimate", BLUE, card.comparison.position)]
    else:
        t, paths = run.estimate.t, [("Estimate", BLUE, run.estimate.position)]
    paths = [(name, colour, _rounded(thin(t, position)[1])) for name, colour, position in paths]
    panels = [*_timeline(run), *_velocity(run, card), _position_error(run, card), *_latency(run)]
    over_time = _stacked([panel for panel in panels if panel.traces], float(np.nanmax(run.estimate.t)) - run.start_s)
    return {"above": _from_above(paths), "space": _in_space(paths), "time": over_time}


def _from_above(paths: list[tuple[str, str, Array]]) -> Spec:
    traces = [_line(name, colour) | {"x": points[:, 0], "y": points[:, 1]} for name, colour, points in paths]
    for name, colour, points in paths:
        marker = {"color": colour, "size": 9, "symbol": ["circle", "square"]}
        ends = {"x": points[[0, -1], 0], "y": points[[0, -1], 1], "text": ["start", "end"], "marker": marker}
        traces.append(ends | {"mode": "markers", "name": name, "showlegend": False})
    axes = {"xaxis": _axis("x (m)"), "yaxis": _axis("y (m)") | {"scaleanchor": "x"}}
    margin = {"l": 55, "r": 10, "t": 30, "b": FOOT_PX}
    return {
        "data": traces,
        "layout": STYLE
        | axes
        | {"height": 440, "margin": margin, "legend": LEGEND | {"x": 0, "xanchor": "left", "y": 1}},
    }


def _in_space(paths: list[tuple[str, str, Array]]) -> Spec:
    traces = [
        _line(name, colour, width=3) | {"type": "scatter3d", **dict(zip("xyz", points.T, strict=True))}
        for name, colour, points in paths
    ]
    # True proportions, but a straight or level flight still gets a box with some depth.
    points = np.concatenate([points for *_, points in paths])
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    size = 1.05 * np.maximum(high - low, max(0.3 * (high - low).max(), 0.1))
    ranges = np.column_stack([low + high - size, low + high + size]) / 2
    scene: Spec = {f"{axis}axis": _axis(f"{axis} (m)") | {"range": ranges[n]} for n, axis in enumerate("xyz")}
    scene["aspectratio"] = dict(zip("xyz", (size / size.max()).tolist(), strict=True))
    scene["camera"] = {"eye": {"x": -1.0, "y": -1.35, "z": 0.8}, "center": {"x": 0, "y": 0, "z": -0.12}}
    margin = {"l": 0, "r": 0, "t": 0, "b": 0}
    return {"data": traces, "layout": STYLE | {"height": 440, "margin": margin, "scene": scene, "showlegend": False}}


def _timeline(run: Run) -> list[Panel]:
    if run.status is None:
        return []
    t, traces = run.estimate.t - run.start_s, []
    for flag, colour in (PHASES | dict.fromkeys(STATES, "#7c9fe0") | dict.fromkeys(FAULTS, RED)).items():
        begins, ends = spans(t, run.status & int(flag) > 0)
        if len(begins):
            name = str(flag).replace("_", " ")
            bars = {"base": _rounded(begins), "x": _rounded(ends - begins), "width": 0.7, "orientation": "h"}
            lane = {"y": ["phase" if flag in PHASES else name] * len(begins), "showlegend": flag in PHASES}
            outline = {"color": colour, "width": 1.5 if flag in FAULTS else 0}  # so that a single sample shows
            traces.append(bars | lane | {"type": "bar", "name": name, "marker": {"color": colour, "line": outline}})
    lanes = len({trace["y"][0] for trace in traces})
    title = "Phases and faults" + ("" if (run.status & sum(FAULTS)).any() else " (no faults)")
    return [Panel(title, traces, {"autorange": "reversed", "fixedrange": True, "ticksuffix": " "}, LANE_PX * lanes)]


def _velocity(run: Run, card: Scorecard | None) -> list[Panel]:
    if card:
        comparison = card.comparison
        t, velocity, truth = comparison.reference.t, comparison.velocity, comparison.reference_velocity
        frame, std = comparison.score.frame, run.velocity_std
        if std is not None:  # turned as if its world axes were independent, which is all that a run records
            variance = interpolate(t, run.estimate.t, std**2)
            std = comparison.score.scale * np.sqrt(np.einsum("nij,nij,ni->nj", *[comparison.axes] * 2, variance))
    elif run.estimate.velocity is not None:
        t, velocity, truth, frame, std = run.estimate.t, run.estimate.velocity, None, "world", run.velocity_std
    else:
        return []
    t, panels = t - run.start_s, []
    for n, axis in enumerate("xyz"):
        traces = [] if truth is None else [_series("Reference", INK, t, truth[:, n])]
        traces.append(_series("Estimate", BLUE, t, velocity[:, n]))
        if std is not None:
            x, y = envelope(t, velocity[:, n] - SIGMAS_95 * std[:, n], velocity[:, n] + SIGMAS_95 * std[:, n])
            band = {"x": _rounded(x), "y": _rounded(y), "fill": "toself", "fillcolor": PALE_BLUE, "hoverinfo": "skip"}
            traces.insert(0, _line("95% interval", PALE_BLUE, width=0) | band)
        traces = [trace | {"showlegend": n == 0} for trace in traces]
        panels.append(Panel(f"Velocity along {frame} {axis}", traces, _axis("m/s")))
    return panels


def _position_error(run: Run, card: Scorecard | None) -> Panel:
    traces = []
    if card:
        comparison, t = card.comparison, card.comparison.reference.t - run.start_s
        error_m = lengths(comparison.position - comparison.reference.position)
        traces.append(_series(f"Absolute ({comparison.score.align})", BLUE, t, error_m))
        traces.append(
            _series(f"Over the last {card.interval}", ORANGE, comparison.rpe_t - run.start_s, comparison.rpe_m)
        )
    if run.position_std is not None:
        # The estimator predicts its error since the start. A fitted alignment hides much of that.
        is_comparable = card is None or card.comparison.score.align.startswith("origin")
        predicted = _series("Predicted since the start", INK, run.estimate.t - run.start_s, lengths(run.position_std))
        traces.append(predicted | {"visible": is_comparable or "legendonly"})
    return Panel("Position error", traces, _axis("m") | {"rangemode": "tozero"})


def _latency(run: Run) -> list[Panel]:
    if run.latency is None or not len(run.latency):
        return []
    t, p50_ms, p99_ms, max_ms, *_ = run.latency.T
    series = [("Maximum", RED, max_ms), ("p99", ORANGE, p99_ms), ("Median", BLUE, p50_ms)]
    traces = [_series(name, colour, t - run.start_s, latency_ms) for name, colour, latency_ms in series]
    return [Panel("Link latency, from bytes read to estimate", traces, _axis("ms") | {"rangemode": "tozero"})]


def _stacked(panels: list[Panel], duration_s: float) -> Spec:
    height_px = sum(panel.height_px + TITLE_PX for panel in panels)
    layout: Spec = STYLE | {
        "height": TOOLBAR_PX + height_px + FOOT_PX,
        "margin": {"l": 80, "r": 10, "t": TOOLBAR_PX, "b": FOOT_PX},
    }
    layout |= {"barmode": "overlay", "hovermode": "x", "annotations": []}
    traces, bottom = [], 1.0
    for number, panel in enumerate(panels, 2):
        top = bottom - TITLE_PX / height_px
        bottom = max(top - panel.height_px / height_px, 0)
        traces += [trace | {"yaxis": f"y{number}", "legend": f"legend{number}"} for trace in panel.traces]
        layout[f"yaxis{number}"] = panel.axis | {"domain": [bottom, top]}
        layout[f"legend{number}"] = LEGEND | {"y": top}
        place = {"xref": "paper", "yref": "paper", "x": 0, "y": top, "xanchor": "left", "yanchor": "bottom"}
        layout["annotations"].append(place | {"text": f"<b>{panel.title}</b>", "showarrow": False})
    layout["xaxis"] = _axis("Time since the first estimate (s)") | {"anchor": f"y{len(panels) + 1}", "zeroline": False}
    layout["xaxis"]["range"] = [0, duration_s]
    return {"data": traces, "layout": layout}


def _series(name: str, colour: str, t: Array, values: Array) -> Spec:
    t, values = thin(t, values[:, None])
    return _line(name, colour) | {"x": _rounded(t), "y": _rounded(values[:, 0])}


def _line(name: str, colour: str, width: float = 1.5) -> Spec:
    return {"name": name, "mode": "lines", "line": {"color": colour, "width": width}}


def _axis(title: str) -> Spec:
    return AXIS | {"title": {"text": title}}


def _rounded(values: Array) -> Array:
    return values.round(4)
