"""What an audit looks for, as steps."""
