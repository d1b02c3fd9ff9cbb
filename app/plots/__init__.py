"""One definition of each figure, for the dashboard, the reports and notebooks."""
