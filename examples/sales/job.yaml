# Sales per store, in Perl, from `date<TAB>store<TAB>item<TAB>amount` records.
apiVersion: streamjob.dev/v1alpha1
kind: StreamingJob
metadata: {name: sales}
spec:
  inputs:
    - path: ./input
  ship:
    - path: ./mapper.pl
    - path: ./reducer.pl
  mapper: mapper.pl
  combiner: reducer.pl
  reducer: reducer.pl
  reducers: 2
  output: {path: ./sales-out}
