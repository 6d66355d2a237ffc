"""What `everything.py` prints. `rows[case][axis]` holds the measurements of one process."""

from everything_inputs import USUAL

_WORST = 6
_NOTICED = 0.05  # seconds, below which growth troubles nobody


def seconds(value):
    return f"{value:.2f} s" if value >= 0.9995 else f"{1000 * value:.3g} ms"


def growth(sizes, axis):
    """Return the warm time over that at the usual size, if both are known."""
    own, usual = sizes[axis], sizes[USUAL]
    return own["warm"] / usual["warm"] if "warm" in own and "warm" in usual else None


def print_table(rows, axes):
    print("Under each axis: the warm time at ten times the size, over that at the usual size.\n")
    lines = [["", "cold", "warm", "MB", *axes, "worst MB"]]
    for name, sizes in rows.items():
        usual = sizes[USUAL]
        cells = [usual.get("failure"), "", ""]
        if "warm" in usual:
            cells = [seconds(usual["cold"]), seconds(usual["warm"]), f"{usual['MB']:.0f}"]
        for axis in axes:
            ratio = axis in sizes and growth(sizes, axis)
            cells.append(f"{ratio:.1f}" if ratio else sizes.get(axis, {}).get("failure", ""))
        lines.append([name, *cells, f"{max(each.get('MB', 0) for each in sizes.values()):.0f}"])
    _print_aligned(lines)

    fits = [
        [name, *(_fit_cell(sizes.get(axis, {})) for axis in (USUAL, *axes))]
        for name, sizes in rows.items()
        if any("outside" in each or "simulations" in each for each in sizes.values())
    ]
    if fits:
        print("\nFits: thousands of simulations (* if the budget ended them), microseconds for")
        print("each, and the share of the time outside simulation.\n")
        _print_aligned([["", USUAL, *axes], *fits])


def _fit_cell(row):
    words = [f"{row['outside']:4.0%}" if "outside" in row else " " * 4]
    if count := row.get("simulations"):
        mark = "*" if row.get("is_cut") else " "
        words.insert(0, f"{count / 1000:.0f}{mark}{1e6 * row['warm'] / count:5.0f}")
    return " ".join(words)


def _print_aligned(lines):
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *cells in lines:
        print(name.ljust(first), *map(str.rjust, cells, widths, strict=True), sep="  ")


def print_gaps(rows):
    found = {(name, axis): row for name, sizes in rows.items() for axis, row in sizes.items()}
    slow = {job: row for job, row in found.items() if row.get("warm", 0) > _NOTICED}
    ratios = {job: growth(rows[job[0]], job[1]) for job in slow if job[1] != USUAL}
    outside = {job: row.get("outside") for job, row in slow.items()}
    first = {job: row["cold"] - row["warm"] for job, row in found.items() if "warm" in row}
    _print_worst("Steepest growth, where the job is ten times as large at most", ratios, "{:.1f}")
    _print_worst("Most of a fit outside simulation", outside, "{:.0%}")
    _print_worst("Longest warm calls", {job: row["warm"] for job, row in slow.items()}, "{:.1f} s")
    _print_worst("Most that a first call adds", first, "{:.1f} s")
    _print_worst("Highest peaks", {job: row.get("MB") for job, row in found.items()}, "{:.0f} MB")
    for (name, axis), row in found.items():
        if "failure" in row:
            print(f"\nNot measured ({row['failure']}): {name}, {axis}: {row['detail']}")


def _print_worst(title, values, form):
    if worst := sorted(filter(values.get, values), key=values.get, reverse=True)[:_WORST]:
        print(f"\n{title}:")
    for job in worst:
        print(f"{form.format(values[job]):>10}  {', '.join(job)}")
