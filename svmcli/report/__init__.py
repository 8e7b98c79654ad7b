"""Turn tables into charts, and charts into terminal text, image files and one HTML page."""

from svmcli.report.chart import Chart
from svmcli.report.kinds import KINDS, plot
from svmcli.report.page import report_html

__all__ = ["KINDS", "Chart", "plot", "report_html"]
