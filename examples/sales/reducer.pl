#!/usr/bin/perl
# Sum each store's amounts. The output has the input's format, so this is also the combiner.
use strict;
use warnings;

my ($current_store, $total);
sub print_total { printf "%s\t%.2f\n", $current_store, $total if defined $current_store }

while (my $line = <STDIN>) {
    chomp $line;
    my ($store, $amount) = split /\t/, $line;
    if (!defined $current_store || $store ne $current_store) {
        print_total();
        ($current_store, $total) = ($store, 0);
    }
    $total += $amount;
}
print_total();
