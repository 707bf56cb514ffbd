"""What several formats share: cells of events, columns of tables, voting and writing."""
