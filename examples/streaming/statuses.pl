#!/usr/bin/env perl
# Requests and bytes by HTTP status, from access logs, for `-reducer aggregate`.
use strict;
use warnings;

while (<STDIN>) {
    if (my ($status, $bytes) = /" (\d{3}) (\d+|-)/) {
        print "LongValueSum:$status requests\t1\n";
        print "LongValueSum:$status bytes\t$bytes\n" if $bytes ne "-";
    } else {
        print STDERR "reporter:counter:Lines,unreadable,1\n";
    }
}
