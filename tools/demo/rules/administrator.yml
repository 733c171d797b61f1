title: A user was made an administrator
level: high
logsource: {product: aws, service: cloudtrail}
detection:
    attached:
        eventName: AttachUserPolicy
        requestParameters.policyArn|endswith: /AdministratorAccess
        errorCode: null
    condition: attached
