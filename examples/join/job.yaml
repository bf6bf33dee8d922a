# Join two CSV files with headers, and partition the output by country.
apiVersion: streamjob.dev/v1alpha1
kind: StreamingJob
metadata: {name: join}
spec:
  inputs: # the tags 0 and 1 sort each customer record before its orders
    - {path: ./input/customers.csv, header: repeat, mapper: select_columns.py id 0 name country}
    - {path: ./input/orders.csv, header: repeat, mapper: select_columns.py customer 1 order total}
  reducer: join.py
  reducers: 2
  files:
    select_columns.py: |
      #!/usr/bin/env python3
      import csv
      import sys

      key, tag, *columns = sys.argv[1:]
      for row in csv.DictReader(sys.stdin):
          fields = [row[key], tag, *(row[column] for column in columns)]
          # A TAB or a line ending in a value would start a new field or record.
          print(*(" ".join(field.split()) for field in fields), sep="\t")
    join.py: |
      #!/usr/bin/env python3
      import sys

      customer = None
      for line in sys.stdin:
          key, tag, *fields = line.rstrip("\n").split("\t")
          if tag == "0":
              customer, details = key, fields
          elif key == customer:
              print(*fields, *details, sep="\t")
          else:
              print("reporter:counter:Join,Orders without a customer,1", file=sys.stderr)
  output:
    path: ./join-out
    splitBy: {field: 4, name: country}
