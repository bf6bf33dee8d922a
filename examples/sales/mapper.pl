#!/usr/bin/perl
# Print each sale as `store<TAB>amount`. Perl converts an invalid amount to 0, so reject it.
use strict;
use warnings;

while (my $line = <STDIN>) {
    chomp $line;
    next if $line !~ /\S/;
    my (undef, $store, undef, $amount) = split /\t/, $line;
    die "not `day<TAB>store<TAB>item<TAB>amount`: $line\n"
        unless $store && ($amount // '') =~ /^\s*[-+]?\d*\.?\d+(e[-+]?\d+)?\s*$/i;
    print "$store\t$amount\n";
}
