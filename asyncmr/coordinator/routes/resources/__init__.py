"""The routes for tables and topics."""
