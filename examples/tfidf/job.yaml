# TF-IDF in three steps. The result is `word<TAB>document<TAB>score`.
apiVersion: streamjob.dev/v1alpha1
kind: StreamingJob
metadata: {name: tfidf}
spec:
  inputs:
    - path: ./input
  steps:
    - name: counts # document, word, count
      mapper: python3 words.py
      key: {fields: 2}
      reducer: {builtin: sum}
      reducers: 2
    - name: lengths # document, word count
      mapper: cut -f 1,3
      reducer: {builtin: sum}
    - name: scores
      inputs:
        - step: counts
      ship:
        - {step: lengths, name: lengths.tsv}
      mapper: awk -F '\t' -v OFS='\t' '{ print $2, $1, $3 }'
      reducer: python3 scores.py
      reducers: 2
  files:
    words.py: |
      import os
      import re
      import sys
      import unicodedata

      document = os.path.basename(os.environ["mapreduce_map_input_file"])
      for line in sys.stdin:
          for word in re.findall(r"\w+", unicodedata.normalize("NFC", line).lower()):
              print(f"{document}\t{word}\t1")
    scores.py: |
      import math
      import sys
      from itertools import groupby

      with open("lengths.tsv") as file:
          lengths = dict(line.rstrip("\n").split("\t") for line in file)

      records = (line.rstrip("\n").split("\t") for line in sys.stdin)
      for word, group in groupby(records, key=lambda record: record[0]):
          postings = list(group)
          idf = math.log(len(lengths) / len(postings))
          for _, document, count in postings:
              print(f"{word}\t{document}\t{int(count) / int(lengths[document]) * idf:.6f}")
  output: {path: ./tfidf-out}
