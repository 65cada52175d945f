# For `azd up`, which provisions infra/ and then deploys this folder.
name: drumbeat
services:
  jobs:
    project: .
    language: python
    host: function
