AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Perch, where a team sees and controls its AI agents. See docs/deploy.md.

Parameters:
  DomainName:
    Description: A host name of your own for Perch, such as perch.example.com. Needs CertificateArn.
    Type: String
    Default: ""
  CertificateArn:
    Description: An ACM certificate for DomainName, in this region.
    Type: String
    Default: ""
  RequestsPerSecond:
    Description: The steady rate past which API Gateway answers 429. It also caps what a flood can cost.
    Type: Number
    Default: 200
    MinValue: 1
  RequestBurst:
    Description: How many requests may arrive at once.
    Type: Number
    Default: 500
    MinValue: 1
  RetentionDays:
    Description: Days that agents' history is kept. 0 keeps it for good.
    Type: Number
    Default: 0
    MinValue: 0
    MaxValue: 36500
  LogRetentionDays:
    Description: Days that the functions' logs are kept.
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365]
  Embedder:
    Description: What turns text into vectors. With none, search is by keyword.
    Type: String
    Default: builtin
    AllowedValues: [builtin, bedrock, none]
  AlarmEmail:
    Description: Who is told when Perch itself is failing.
    Type: String
    Default: ""
  MailFrom:
    Description: The sender of e-mail alerts, an address verified in SES. Empty turns that channel off.
    Type: String
    Default: ""
  AllowHosts:
    Description: Hosts or CIDRs, with commas between, that webhooks and upstream servers may use without public https.
    Type: String
    Default: ""
  OidcIssuer:
    Description: The issuer URL of the OpenID Connect provider at which people sign in. Empty means that they sign in by links. See docs/people.md.
    Type: String
    Default: ""
  OidcClientId:
    Description: Perch's client id at that provider.
    Type: String
    Default: ""
  OidcClientSecret:
    Description: Perch's client secret at that provider.
    Type: String
    Default: ""
    NoEcho: true
  OidcDomains:
    Description: Domains, with commas between, whose people may join the default workspace with no invitation.
    Type: String
    Default: ""
  SealingKey:
    Description: A key of your own for sealing stored secrets, or several with commas between, the newest first. Empty means that Perch makes one, in SSM. See docs/security.md.
    Type: String
    Default: ""
    NoEcho: true
    AllowedPattern: "^$|^[!-+\\--~]{32,}(,[!-+\\--~]{32,})*$"
    ConstraintDescription: Each key needs at least 32 characters, and no space. Make one with openssl rand -base64 32.
  RegistryUrl:
    Description: The base URL of the MCP registry that the catalog copies. Empty means the official one.
    Type: String
    Default: ""
  Architecture:
    Description: The functions' processor. arm64 costs a fifth less.
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]

Rules:
  DomainNeedsCertificate:
    RuleCondition: !Not [!Equals [!Ref DomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref CertificateArn, ""]]
        AssertDescription: DomainName needs CertificateArn.
  IssuerNeedsClient:
    RuleCondition: !Not [!Equals [!Ref OidcIssuer, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref OidcClientId, ""]]
        AssertDescription: OidcIssuer needs OidcClientId.

Conditions:
  HasDomain: !Not [!Equals [!Ref DomainName, ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasMail: !Not [!Equals [!Ref MailFrom, ""]]
  UsesBedrock: !Equals [!Ref Embedder, bedrock]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    # At WARN, Lambda logs its own lines only for invocations that fail.
    LoggingConfig: {LogFormat: JSON, SystemLogLevel: WARN}
    Environment:
      Variables:
        PERCH_TABLE: !Ref Table
        PERCH_BUCKET: !Ref Bucket
        PERCH_PUBLIC_URL: !If [HasDomain, !Sub "https://${DomainName}", !GetAtt Gateway.ApiEndpoint]
        PERCH_RETENTION_DAYS: !Ref RetentionDays
        PERCH_EMBEDDER: !Ref Embedder
        PERCH_MAIL_FROM: !Ref MailFrom
        PERCH_ALLOW_HOSTS: !Ref AllowHosts
        PERCH_REGISTRY_URL: !Ref RegistryUrl
        PERCH_OIDC_ISSUER: !Ref OidcIssuer
        PERCH_OIDC_CLIENT_ID: !Ref OidcClientId

Resources:
  # Data. Both outlive the stack.

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: apk, AttributeType: S}
        - {AttributeName: ask, AttributeType: S}
        - {AttributeName: bpk, AttributeType: S}
        - {AttributeName: bsk, AttributeType: S}
        - {AttributeName: cpk, AttributeType: S}
        - {AttributeName: csk, AttributeType: S}
        - {AttributeName: dpk, AttributeType: S}
        - {AttributeName: dsk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: ByA
          KeySchema: [{AttributeName: apk, KeyType: HASH}, {AttributeName: ask, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
        - IndexName: ByB
          KeySchema: [{AttributeName: bpk, KeyType: HASH}, {AttributeName: bsk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
        - IndexName: ByC
          KeySchema: [{AttributeName: cpk, KeyType: HASH}, {AttributeName: csk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
        - IndexName: ByDue
          KeySchema: [{AttributeName: dpk, KeyType: HASH}, {AttributeName: dsk, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
      StreamSpecification: {StreamViewType: NEW_IMAGE}
      TimeToLiveSpecification: {AttributeName: exp, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      VersioningConfiguration: {Status: Enabled}
      # S3 may refuse rules whose prefixes overlap, so each folder has its own.
      LifecycleConfiguration:
        Rules:
          # Old versions of these are kept for as long as the table can be rolled back.
          - {Id: Documents, Prefix: docs/, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 35}, ExpiredObjectDeleteMarker: true}
          - {Id: Spans, Prefix: spans/, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 35}, ExpiredObjectDeleteMarker: true}
          # These are temporary, or can be made again.
          - {Id: Snapshots, Prefix: index/, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 1}, ExpiredObjectDeleteMarker: true}
          - {Id: Catalog, Prefix: catalog/, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 1}, ExpiredObjectDeleteMarker: true}
          - {Id: Models, Prefix: models/, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 1}, ExpiredObjectDeleteMarker: true}
          - {Id: WaitingSpans, Prefix: waiting-spans/, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 1}, ExpiredObjectDeleteMarker: true}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  # What the functions may do.

  UseTable:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem]
            Resource: [!GetAtt Table.Arn, !Sub "${Table.Arn}/index/*"]

  UseSearch:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket]
            Resource: [!GetAtt Bucket.Arn]
          - Effect: Allow
            Action: [s3:GetObject]
            Resource: [!Sub "${Bucket.Arn}/index/*", !Sub "${Bucket.Arn}/docs/*", !Sub "${Bucket.Arn}/catalog/*", !Sub "${Bucket.Arn}/models/*"]
          - Effect: Allow
            Action: [s3:PutObject]
            Resource: [!Sub "${Bucket.Arn}/index/*"]
          - Effect: Allow
            Action: [s3:DeleteObject] # for the files that a writer has merged
            Resource: [!Sub "${Bucket.Arn}/index/files/*"]
          - !If
            - UsesBedrock
            - Effect: Allow
              Action: [bedrock:InvokeModel]
              Resource: [!Sub "arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/amazon.titan-embed-text-v2:0"]
            - !Ref AWS::NoValue

  AddDocuments:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: [s3:PutObject], Resource: [!Sub "${Bucket.Arn}/docs/*"]}

  # Perch makes the parameter when it first has a secret to seal, so it outlives the stack as the table does.
  ReadSealingKey:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ssm:GetParameter]
            Resource: [!Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/perch/${Table}/sealing-key"]

  CreateSealingKey:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ssm:PutParameter]
            Resource: [!Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/perch/${Table}/sealing-key"]
            Condition: {StringNotEquals: {ssm:Overwrite: "true"}}

  RotateSealingKey:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ssm:PutParameter]
            Resource: [!Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/perch/${Table}/sealing-key"]

  SendMail:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasMail
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ses:SendEmail]
            Resource:
              - !Sub arn:${AWS::Partition}:ses:${AWS::Region}:${AWS::AccountId}:identity/*
              - !Sub arn:${AWS::Partition}:ses:${AWS::Region}:${AWS::AccountId}:configuration-set/* # for a sender that has a default one
            Condition: {StringEquals: {ses:FromAddress: !Ref MailFrom}}

  # Functions that answer requests. docs/cost.md explains each memory size.

  Mcp:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Serves MCP, and passes tool calls to upstream servers.
      FunctionName: !Sub ${AWS::StackName}-mcp
      CodeUri: functions/mcp
      Environment:
        Variables: {PERCH_SEALING_KEY: !Ref SealingKey}
      MemorySize: 1024
      Timeout: 30
      LoggingConfig: {LogGroup: !Ref RequestLogs}
      Policies:
        - !Ref UseTable
        - !Ref ReadSealingKey
        - !Ref CreateSealingKey
        - !Ref UseSearch
        - !Ref AddDocuments

  Api:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Serves the REST API, OAuth and OpenTelemetry intake.
      FunctionName: !Sub ${AWS::StackName}-api
      CodeUri: functions/api
      Environment:
        Variables: {PERCH_SEALING_KEY: !Ref SealingKey}
      MemorySize: 1024
      Timeout: 30
      LoggingConfig: {LogGroup: !Ref RequestLogs}
      Policies:
        - !Ref UseTable
        - !Ref ReadSealingKey
        - !Ref RotateSealingKey
        - !Ref UseSearch
        - !Ref AddDocuments
        - !If [HasMail, !Ref SendMail, !Ref AWS::NoValue]
        - Statement:
            - {Effect: Allow, Action: [dynamodb:Scan], Resource: [!GetAtt Table.Arn]} # for backups
            - {Effect: Allow, Action: [s3:DeleteObject], Resource: [!Sub "${Bucket.Arn}/index/manifests/*", !Sub "${Bucket.Arn}/docs/*", !Sub "${Bucket.Arn}/spans/*"]} # for restores
            - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: [!Sub "${Bucket.Arn}/spans/*", !Sub "${Bucket.Arn}/waiting-spans/*"]}

  Dashboard:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Serves the dashboard.
      FunctionName: !Sub ${AWS::StackName}-dashboard
      CodeUri: functions/dashboard
      Environment:
        Variables: {PERCH_OIDC_CLIENT_SECRET: !Ref OidcClientSecret, PERCH_OIDC_DOMAINS: !Ref OidcDomains, PERCH_SEALING_KEY: !Ref SealingKey}
      MemorySize: 1024
      Timeout: 30
      LoggingConfig: {LogGroup: !Ref RequestLogs}
      Policies:
        - !Ref UseTable
        - !Ref ReadSealingKey
        - !Ref RotateSealingKey
        - !Ref UseSearch
        - !Ref AddDocuments
        - !If [HasMail, !Ref SendMail, !Ref AWS::NoValue]
        - Statement:
            - {Effect: Allow, Action: [s3:GetObject], Resource: [!Sub "${Bucket.Arn}/spans/*"]}

  # Jobs. A failed run is not repeated, because the next one does the same work.
  # A schedule needs a Name, or SAM gives it one that is the same in every stack.

  Silence:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Marks runs that have passed their deadline.
      FunctionName: !Sub ${AWS::StackName}-silence
      CodeUri: functions/silence
      MemorySize: 256
      Timeout: 120
      LoggingConfig: {LogGroup: !Ref JobLogs}
      Policies:
        - !Ref UseTable
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300}
      Events:
        Tick:
          Type: ScheduleV2
          Properties: {Name: !Sub "${AWS::StackName}-silence", ScheduleExpression: rate(1 minute)}

  Alerts:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Applies changes to summaries and rules, and delivers alerts.
      FunctionName: !Sub ${AWS::StackName}-alerts
      CodeUri: functions/alerts
      Environment:
        Variables: {PERCH_SEALING_KEY: !Ref SealingKey}
      MemorySize: 256
      Timeout: 120
      LoggingConfig: {LogGroup: !Ref JobLogs}
      Policies:
        - !Ref UseTable
        - !Ref ReadSealingKey
        - !If [HasMail, !Ref SendMail, !Ref AWS::NoValue]
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300}
      Events:
        Tick:
          Type: ScheduleV2
          Properties: {Name: !Sub "${AWS::StackName}-alerts", ScheduleExpression: rate(1 minute)}

  Indexer:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Embeds and compacts search snapshots.
      FunctionName: !Sub ${AWS::StackName}-indexer
      CodeUri: functions/indexer
      MemorySize: 1769
      Timeout: 900
      LoggingConfig: {LogGroup: !Ref JobLogs}
      Policies:
        - !Ref UseTable
        - !Ref UseSearch
        - Statement:
            - {Effect: Allow, Action: [s3:DeleteObject], Resource: [!Sub "${Bucket.Arn}/docs/*", !Sub "${Bucket.Arn}/index/*"]}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300}
      Events:
        Tick:
          Type: ScheduleV2
          Properties: {Name: !Sub "${AWS::StackName}-indexer", ScheduleExpression: rate(1 hour)}

  Extractor:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Reads the text of PDF, Office and large files.
      FunctionName: !Sub ${AWS::StackName}-extractor
      CodeUri: functions/extractor
      MemorySize: 1769
      Timeout: 900
      LoggingConfig: {LogGroup: !Ref JobLogs}
      Policies:
        - !Ref UseTable
        - !Ref UseSearch
        - !Ref AddDocuments
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300}
      Events:
        Tick:
          Type: ScheduleV2
          Properties: {Name: !Sub "${AWS::StackName}-extractor", ScheduleExpression: rate(1 hour)}

  Catalog:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Syncs the catalog, and rereads the lists of upstream servers.
      FunctionName: !Sub ${AWS::StackName}-catalog
      CodeUri: functions/catalog
      Environment:
        Variables: {PERCH_SEALING_KEY: !Ref SealingKey}
      MemorySize: 1024
      Timeout: 900
      LoggingConfig: {LogGroup: !Ref JobLogs}
      Policies:
        - !Ref UseTable
        - !Ref ReadSealingKey
        - !Ref CreateSealingKey
        - !Ref UseSearch
        - Statement:
            - {Effect: Allow, Action: [s3:PutObject, s3:DeleteObject], Resource: [!Sub "${Bucket.Arn}/catalog/*"]}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300}
      Events:
        Tick:
          Type: ScheduleV2
          Properties: {Name: !Sub "${AWS::StackName}-catalog", ScheduleExpression: rate(1 hour)}

  Retention:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Deletes history that is past the retention, spans of no agent, and the data of deleted agents and workspaces.
      FunctionName: !Sub ${AWS::StackName}-retention
      CodeUri: functions/retention
      MemorySize: 128
      Timeout: 900
      LoggingConfig: {LogGroup: !Ref JobLogs}
      Policies:
        - !Ref UseTable
        - Statement:
            - {Effect: Allow, Action: [dynamodb:Scan], Resource: [!GetAtt Table.Arn]} # for deleted workspaces
            - {Effect: Allow, Action: [s3:ListBucket], Resource: [!GetAtt Bucket.Arn]}
            - Effect: Allow
              Action: [s3:DeleteObject]
              Resource: [!Sub "${Bucket.Arn}/docs/*", !Sub "${Bucket.Arn}/index/*", !Sub "${Bucket.Arn}/spans/*", !Sub "${Bucket.Arn}/waiting-spans/*"]
            - {Effect: Allow, Action: [s3:GetObject], Resource: [!Sub "${Bucket.Arn}/docs/*", !Sub "${Bucket.Arn}/spans/*"]} # a backup under way keeps what is deleted
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300}
      Events:
        Tick:
          Type: ScheduleV2
          Properties: {Name: !Sub "${AWS::StackName}-retention", ScheduleExpression: rate(1 hour)}

  Migration:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Brings records up to the current format.
      FunctionName: !Sub ${AWS::StackName}-migration
      CodeUri: functions/migration
      Environment:
        Variables: {PERCH_SEALING_KEY: !Ref SealingKey}
      MemorySize: 128
      Timeout: 900
      LoggingConfig: {LogGroup: !Ref JobLogs}
      Policies:
        - !Ref ReadSealingKey
        - !Ref CreateSealingKey
        - Statement:
            - Effect: Allow
              Action: [dynamodb:Scan, dynamodb:BatchGetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem]
              Resource: [!GetAtt Table.Arn]
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300}
      Events:
        Tick:
          Type: ScheduleV2
          Properties: {Name: !Sub "${AWS::StackName}-migration", ScheduleExpression: rate(1 hour)}

  # The stream's only reader. It starts jobs without waiting for them, so none can block a shard.
  Wake:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Starts a job early when work is written for it.
      FunctionName: !Sub ${AWS::StackName}-wake
      CodeUri: functions/wake
      MemorySize: 128
      Timeout: 10
      LoggingConfig: {LogGroup: !Ref JobLogs}
      Environment:
        Variables:
          PERCH_STACK: !Ref AWS::StackName
      Policies:
        - Statement:
            - Effect: Allow
              Action: [lambda:InvokeFunction]
              Resource: [!GetAtt Silence.Arn, !GetAtt Alerts.Arn, !GetAtt Indexer.Arn, !GetAtt Extractor.Arn, !GetAtt Catalog.Arn, !GetAtt Retention.Arn, !GetAtt Migration.Arn]
        - Statement:
            - Effect: Allow
              Action: [dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator]
              Resource: [!GetAtt Table.StreamArn]
            - {Effect: Allow, Action: [dynamodb:ListStreams], Resource: ["*"]} # it takes no narrower resource

  # A wake-up that fails is dropped: the job's next tick finds the work.
  WakeStream:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref Wake
      EventSourceArn: !GetAtt Table.StreamArn
      StartingPosition: LATEST
      BatchSize: 100
      MaximumRetryAttempts: 1
      MaximumRecordAgeInSeconds: 60
      FilterCriteria:
        Filters:
          - Pattern: '{"dynamodb": {"NewImage": {"wak": {"S": [{"exists": true}]}}}}'

  # The way in. With SAM's own HttpApi, the functions could not be told its URL: each would depend on the other.

  Gateway:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP
  Stage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref Gateway
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref RequestsPerSecond
        ThrottlingBurstLimit: !Ref RequestBurst

  McpIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref Gateway
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt Mcp.Arn
      PayloadFormatVersion: "2.0"
  McpPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Mcp
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Gateway}/*
  McpRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref Gateway, RouteKey: "ANY /mcp", Target: !Sub "integrations/${McpIntegration}"}

  ApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref Gateway
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt Api.Arn
      PayloadFormatVersion: "2.0"
  ApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Api
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Gateway}/*
  ApiRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref Gateway, RouteKey: "ANY /api/{proxy+}", Target: !Sub "integrations/${ApiIntegration}"}
  HealthRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref Gateway, RouteKey: "ANY /health", Target: !Sub "integrations/${ApiIntegration}"}
  OAuthRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref Gateway, RouteKey: "ANY /oauth/{proxy+}", Target: !Sub "integrations/${ApiIntegration}"}
  MetadataRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref Gateway, RouteKey: "ANY /.well-known/{proxy+}", Target: !Sub "integrations/${ApiIntegration}"}
  TelemetryRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref Gateway, RouteKey: "ANY /v1/{proxy+}", Target: !Sub "integrations/${ApiIntegration}"}

  DashboardIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref Gateway
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt Dashboard.Arn
      PayloadFormatVersion: "2.0"
  DashboardPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Dashboard
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Gateway}/*
  DashboardRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref Gateway, RouteKey: "$default", Target: !Sub "integrations/${DashboardIntegration}"}

  Domain:
    Type: AWS::ApiGatewayV2::DomainName
    Condition: HasDomain
    Metadata: {cfn-lint: {config: {ignore_checks: [W1030]}}} # Rules keeps an empty CertificateArn out
    Properties:
      DomainName: !Ref DomainName
      DomainNameConfigurations:
        - {CertificateArn: !Ref CertificateArn, EndpointType: REGIONAL, SecurityPolicy: TLS_1_2}
  DomainMapping:
    Type: AWS::ApiGatewayV2::ApiMapping
    Condition: HasDomain
    Properties: {ApiId: !Ref Gateway, DomainName: !Ref Domain, Stage: !Ref Stage}

  # Logs, and alarms on Perch itself.

  RequestLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /perch/${AWS::StackName}/requests
      RetentionInDays: !Ref LogRetentionDays
  JobLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /perch/${AWS::StackName}/jobs
      RetentionInDays: !Ref LogRetentionDays

  # A job that returns an error logs it, as does one that cannot read an alert's secrets. Lambda logs one that crashes or runs out of time.
  JobFailures:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref JobLogs
      FilterPattern: '{ $.msg = "job failed" || $.msg = "alert not sent" || $.record.status = "error" || $.record.status = "failure" || $.record.status = "timeout" }'
      MetricTransformations:
        - {MetricNamespace: !Sub "Perch/${AWS::StackName}", MetricName: JobFailures, MetricValue: "1"}
  GivenUpDeliveries:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref JobLogs
      FilterPattern: '{ $.msg = "alert delivery given up" }'
      MetricTransformations:
        - {MetricNamespace: !Sub "Perch/${AWS::StackName}", MetricName: GivenUpDeliveries, MetricValue: "1"}

  Alarms:
    Type: AWS::SNS::Topic
  AlarmsByEmail:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: {TopicArn: !Ref Alarms, Protocol: email, Endpoint: !Ref AlarmEmail}

  JobsFailing:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: One of Perch's jobs failed. The jobs log group says why.
      Namespace: !Sub Perch/${AWS::StackName}
      MetricName: JobFailures
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
  SilenceIdle:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The silence job has not run for 10 minutes, so silent agents go unnoticed.
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{Name: FunctionName, Value: !Ref Silence}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref Alarms]
  AlertsIdle:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The alerts job has not run for 10 minutes, so no alert is being sent.
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{Name: FunctionName, Value: !Ref Alerts}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref Alarms]
  DeliveryGivenUp:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Perch gave up on delivering an alert. The alert history says why, and can send it again.
      Namespace: !Sub Perch/${AWS::StackName}
      MetricName: GivenUpDeliveries
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
  RequestsFailing:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Perch is answering requests with server errors. The requests log group says why.
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref Gateway}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

Outputs:
  Url:
    Description: The address for clients and browsers.
    Value: !If [HasDomain, !Sub "https://${DomainName}", !GetAtt Gateway.ApiEndpoint]
  GatewayUrl:
    Description: API Gateway's own address, which works before DNS does.
    Value: !GetAtt Gateway.ApiEndpoint
  DomainTarget:
    Condition: HasDomain
    Description: Point DomainName here with a CNAME or an alias record.
    Value: !GetAtt Domain.RegionalDomainName
  Table:
    Value: !Ref Table
  Bucket:
    Value: !Ref Bucket
  Embedder:
    Value: !Ref Embedder
  MailFrom:
    Condition: HasMail
    Value: !Ref MailFrom
