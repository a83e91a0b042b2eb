"""Small plots for the UI."""

import io

import polars as pl

_MAX_POINTS = 400


def plot_builds(builds: pl.DataFrame) -> bytes:
    """Return a PNG of each build's failures and duration."""
    from matplotlib.figure import Figure  # Takes longer to import than all the definitions.

    bin_width = -(-builds.height // _MAX_POINTS)
    bins = (
        builds.group_by((pl.col("build") - 1) // bin_width * bin_width + 1)
        .agg(pl.mean("failures", "seconds"))
        .sort("build")
    )
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    failure_axes, duration_axes = figure.subplots(2, sharex=True)
    failure_axes.bar(bins["build"], bins["failures"], width=bin_width, color="#d55e00")
    failure_axes.set(ylabel="failing tests")
    duration_axes.plot(bins["build"], bins["seconds"], color="#0072b2", linewidth=1)
    duration_axes.set(ylabel="seconds", xlabel="build" if bin_width == 1 else f"build (means of {bin_width})", ylim=0)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=90)
    return png.getvalue()
