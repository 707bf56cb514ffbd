"""What several formats share: cells of events, columns of tables, and voting."""
