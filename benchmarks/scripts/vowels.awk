#!/usr/bin/mawk -f
# CPU-bound mapper: each key, and the number of vowels in its line.
{
    vowel_count = 0
    for (i = length($0); i > 0; i--) if (index("aeiou", substr($0, i, 1))) vowel_count++
    print $1 "\t" vowel_count
}
