# Find each user's sessions by secondary sort: a reducer reads a user's visits in time order.
# The input is `seconds user page`, and the result `user<TAB>start<TAB>pages`.
apiVersion: streamjob.dev/v1alpha1
kind: StreamingJob
metadata: {name: sessions}
spec:
  inputs:
    - path: ./input
  mapper: awk -v OFS='\t' 'NF { print $2, $1, $3 }'
  key: {fields: 2}
  partitionBy:
    - field: 1
  sortBy:
    - field: 1
    - {field: 2, numeric: true}
  reducer: awk -f sessions.awk
  reducers: 2
  files:
    sessions.awk: |
      function print_session() { if (page_count) print user "\t" start "\t" page_count }
      $1 != user || $2 - last_time > 1800 { print_session(); user = $1; start = $2; page_count = 0 }
      { last_time = $2; page_count++ }
      END { print_session() }
  output: {path: ./sessions-out}
