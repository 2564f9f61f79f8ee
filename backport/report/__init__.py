"""The report as JSON, terminal text, Markdown, JUnit and a folder."""
