title: The payroll was read from outside
level: critical
logsource: {product: aws, service: cloudtrail}
detection:
    read:
        eventName: GetObject
        requestParameters.bucketName|startswith: payroll
    inside:
        sourceIPAddress|cidr: 10.0.0.0/8
    condition: read and not inside
