package cost

import "maps"

// Prices in USD, in us-east-1, before free tiers.
const (
	perWriteUnit  = 0.625e-6
	perReadUnit   = 0.125e-6
	perTableGB    = 0.25 + 0.20 // a month, with point-in-time recovery
	perRequest    = 1.00e-6     // API Gateway, without its discount past 300 million
	perInvocation = 0.20e-6
	perGBSecond   = 0.0000133334 // arm64
	perS3Write    = 0.005e-3     // or list
	perS3Read     = 0.0004e-3
	perS3GB       = 0.023
	perAlarm      = 0.10
	perSchedule   = 1.00e-6
)

// What cannot be counted without AWS, in seconds.
const (
	tableCall   = 0.005 // a read, or a write of one item
	transaction = 0.015
	s3Call      = 0.030
	// Processor time at one vCPU.
	cpuPerInvocation = 0.002
	cpuPerCall       = 0.0005
)

const (
	// fullCPU is the memory, in MB, at which a function has one vCPU. With less it has that share.
	fullCPU = 1769
	gb      = 1 << 30
	// MinutesInMonth is the length of a month in every bill.
	MinutesInMonth = 30 * 24 * 60
)

// Work is what a function does.
type Work struct {
	Invocations float64
	// CPU is in seconds at one vCPU. Wait is the seconds spent on other services, which Lambda bills too.
	CPU, Wait float64
}

// Seconds is how long the work takes with this much memory, in MB.
func (w Work) Seconds(memory int) float64 {
	return w.CPU*max(1, fullCPU/float64(memory)) + w.Wait
}

// Calls is what one invocation asked of the table and the bucket.
type Calls struct{ Plain, Transactions, S3Reads, S3Writes int }

// Invocation is the work of making those calls one after another, which is the most that they can take.
func Invocation(c Calls) Work {
	return Work{
		Invocations: 1,
		CPU:         cpuPerInvocation + cpuPerCall*float64(c.Plain+c.Transactions+c.S3Reads+c.S3Writes),
		Wait:        tableCall*float64(c.Plain) + transaction*float64(c.Transactions) + s3Call*float64(c.S3Reads+c.S3Writes),
	}
}

// Usage is an amount of all that AWS charges for. Storage and alarms are for a month.
type Usage struct {
	Requests, Schedules     float64
	ReadUnits, WriteUnits   float64
	S3Reads, S3Writes       float64
	TableBytes, BucketBytes float64
	Alarms                  float64
	// Functions are by their names in template.yaml.
	Functions map[string]Work
}

// Plus returns u with n times v added.
func (u Usage) Plus(n float64, v Usage) Usage {
	sum := Usage{
		Requests: u.Requests + n*v.Requests, Schedules: u.Schedules + n*v.Schedules,
		ReadUnits: u.ReadUnits + n*v.ReadUnits, WriteUnits: u.WriteUnits + n*v.WriteUnits,
		S3Reads: u.S3Reads + n*v.S3Reads, S3Writes: u.S3Writes + n*v.S3Writes,
		TableBytes: u.TableBytes + n*v.TableBytes, BucketBytes: u.BucketBytes + n*v.BucketBytes,
		Alarms: u.Alarms + n*v.Alarms, Functions: map[string]Work{},
	}
	maps.Copy(sum.Functions, u.Functions)
	for name, more := range v.Functions {
		w := sum.Functions[name]
		sum.Functions[name] = Work{w.Invocations + n*more.Invocations, w.CPU + n*more.CPU, w.Wait + n*more.Wait}
	}
	return sum
}

// Times returns n of u.
func (u Usage) Times(n float64) Usage { return Usage{}.Plus(n, u) }

// Bill is in USD.
type Bill struct{ Gateway, Lambda, Table, Storage, Other float64 }

// Total is the whole bill.
func (b Bill) Total() float64 { return b.Gateway + b.Lambda + b.Table + b.Storage + b.Other }

// Bill prices the usage, given each function's memory in MB.
func (u Usage) Bill(memory map[string]int) Bill {
	b := Bill{
		Gateway: u.Requests * perRequest,
		Table:   u.ReadUnits*perReadUnit + u.WriteUnits*perWriteUnit,
		Storage: u.TableBytes/gb*perTableGB + u.BucketBytes/gb*perS3GB,
		Other:   u.S3Reads*perS3Read + u.S3Writes*perS3Write + u.Alarms*perAlarm + u.Schedules*perSchedule,
	}
	for name, w := range u.Functions {
		b.Lambda += w.Invocations*perInvocation + w.Seconds(memory[name])*float64(memory[name])/1024*perGBSecond
	}
	return b
}
