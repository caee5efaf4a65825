"""The APIs in which servers take a conversation with tools."""
