"""torchtriage's eyes and hands inside the user's interpreter. docs/protocol.md describes what it writes."""
