# Lines arrive sorted by key. Appending "" compares keys as text, so 1 is not 1.0.
BEGIN { FS = OFS = "\t" }
NR > 1 && $1 "" != key { print key, total; total = 0 }
{ key = $1 ""; total += $2 }
END { if (NR) print key, total }
