"""Hadoop Streaming's command line and quirks, translated into an ordinary `StreamingJob`."""
