"""The verdict, and the report as terminal text, Markdown, JUnit and a folder."""
