"""What the formats of workbooks share: from stored cells to a table of text."""
