import pytest

from benchmarks.report import Report

REPORT = Report()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run each benchmark on a small input")
    parser.addoption("--chart", metavar="PNG", help="also save a chart of the main ratios")


@pytest.fixture
def quick(pytestconfig):
    return pytestconfig.getoption("quick")


@pytest.fixture
def report():
    return REPORT


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    tables = [*REPORT.speed_table(), "", *REPORT.memory_table()]
    if config.getoption("quick"):
        tables = [f"{len(tables)} table lines built; at this size their figures mean nothing"]
    terminalreporter.write_line("\n".join(tables))
    if config.getoption("chart"):
        REPORT.save_chart(config.getoption("chart"))
