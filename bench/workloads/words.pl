# Splits made-up text into words and builds a concordance of it.
use strict;
use warnings;

my ($random, $total) = (1, 0);
for my $round (1 .. 2) {
    my %places;
    for my $number (1 .. 7_000) {
        my $line = join ' ', map { $random = ($random * 48271) % 2147483647; 'w' . $random % 20_000 } 1 .. 8;
        push @{ $places{$_} }, { line => $number, text => substr($line, 0, 10 + $number % 40) } for split / /, $line;
    }
    $total += length join ',', map { $_->{text} } @{ $places{$_} } for sort keys %places;
}
print "$total\n";
