# Count each event in `patient,event,day,value` files. In this directory, run:
#   streamjob run job.yaml     or     streamjob submit job.yaml
apiVersion: streamjob.dev/v1alpha1
kind: StreamingJob
metadata: {name: events}
spec:
  inputs:
    - {path: ./input, header: skip}
  ship:
    - path: ./mapper.py
  mapper: mapper.py
  reducer: {builtin: sum}
  reducers: 2
  output: {path: ./events-out}
