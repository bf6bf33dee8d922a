# Words by frequency, sorted across all parts, so `cat top-words-out/part-* | head` is the top ten.
apiVersion: streamjob.dev/v1alpha1
kind: StreamingJob
metadata: {name: top-words}
spec:
  inputs:
    - path: ../tfidf/input
  steps:
    - name: count
      mapper: {builtin: words}
      reducer: {builtin: sum}
    - name: rank
      mapper: awk -F '\t' '{ print $2 "\t" $1 }'
      key: {fields: 2}
      sortBy:
        - {field: 1, numeric: true, reverse: true}
        - field: 2
      totalOrder: true
      reducers: 3
  output: {path: ./top-words-out, preview: 10}
