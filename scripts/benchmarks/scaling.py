"""What ten times the work costs."""

from benchmarks.timing import format_ratio


def iter_rows(runner):
    def run_screen(examinee_count):
        keys = (
            f"grid.n_examinees={examinee_count}",
            "grid.items=random",
            "grid.n_items=100",
            "grid.share=0.05",
            "grid.n_exposed=28",
        )
        runner.run_simstudy("simulate", *keys, "--out", "exam")
        return runner.run_simstudy("screen", "exam/responses.csv", "--out", "screened")

    def run_study(*keys):
        return runner.run_simstudy("run", *keys, "n_jobs=1", "--out", "run", "--overwrite")

    jobs = {
        "screen, 10,000 to 100,000 × 100": lambda k: run_screen(10_000 * k),
        "run, 10,000 to 100,000 examinees": lambda k: run_study(
            "+grid=smoke", "replications=100", "detectors=[lco_diff,ht,lz_star]", f"grid.n_examinees={10_000 * k}"
        ),
        "run, 13,000 to 130,000 exams": lambda k: run_study("+grid=full", f"replications={1000 * k}"),
    }
    yield "job", "larger job", "time grows", "memory grows"
    for name, job in jobs.items():
        small, large = job(1), job(10)
        yield (
            name,
            f"{large.wall_seconds:.0f} s, {large.megabytes:.0f} MB",
            format_ratio(large.cpu_seconds / small.cpu_seconds),
            format_ratio(large.megabytes / small.megabytes),
        )
