// Package sealingkey gives a function the sealing key in SSM.
package sealingkey

import (
	"github.com/aws/aws-sdk-go-v2/aws"

	"perch/shared/app"
	"perch/shared/store/vault/ssm"
)

// Use is a host.Service.
func Use(o *app.Options, account aws.Config) {
	o.KeyStore = ssm.Parameter{Account: account, Name: "/perch/" + o.Settings.Table + "/sealing-key"}
}
