"""Files to items, an item to a question, a reply to a choice. A folder for each kind of task."""
