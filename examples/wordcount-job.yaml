# Self-contained: the input and both scripts are in this file.
#   kubectl apply -f wordcount-job.yaml && streamjob cat wordcount
#   streamjob run wordcount-job.yaml
apiVersion: streamjob.dev/v1alpha1
kind: StreamingJob
metadata:
  name: wordcount
spec:
  inputs:
    - text: |
        to be or not to be
        that is the question
    - text: |
        the tide comes in and the tide goes out
  mapper: python3 mapper.py
  reducer: python3 reducer.py
  reducers: 3
  parallelism: 2
  files:
    mapper.py: |
      import sys

      word_count = 0
      for line in sys.stdin:
          for word in line.split():
              print(f"{word}\t1")
              word_count += 1
      print(f"reporter:counter:Wordcount,Words,{word_count}", file=sys.stderr)
    reducer.py: |
      import sys
      from itertools import groupby

      records = (line.rstrip("\n").split("\t") for line in sys.stdin)
      for word, group in groupby(records, key=lambda record: record[0]):
          print(f"{word}\t{sum(int(count) for _, count in group)}")
  output:
    path: wordcount-out
    overwrite: true
    preview: 10
