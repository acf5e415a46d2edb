package ignition

import "github.com/latchkey/latchkey/machineconfig/internal/schema"

// Short names keep the tables below readable.
type fields = schema.Fields

var (
	aString, aNumber, aBool = schema.String, schema.Number, schema.Bool
	aSet, aSeries           = schema.Set, schema.Series
	object, listOf          = schema.Object, schema.ListOf
)

func since21(all fields) fields {
	out := fields{}
	for name, shape := range all {
		out[name+" 21"] = shape
	}
	return out
}

var (
	headersShape  = listOf(object(fields{"name": aString, "value": aString}), "name").WithdrawnWithout("value")
	resourceShape = object(fields{
		"compression": aString, "httpHeaders 31": headersShape, "source": aString,
		"verification": object(fields{"hash": aString}),
	})
	referenceShape = object(fields{
		"compression 31": aString, "httpHeaders 31": headersShape, "source": aString,
		"verification": object(fields{"hash": aString}),
	})
	referencesShape = listOf(referenceShape, "source")
	modeShape       = aNumber.WithAdvice("must be a whole number; write it like 0644, without quotes")
	ownerShape      = object(fields{"id": aNumber, "name 21": aString})
	nodeFields      = fields{"filesystem 20 22": aString, "group": ownerShape, "overwrite 22": aBool, "path": aString, "user": ownerShape}
	accountFields   = fields{
		"gecos": aString, "groups": aSet, "homeDir": aString, "noCreateHome": aBool, "noLogInit": aBool,
		"noUserGroup": aBool, "primaryGroup": aString, "shell": aString, "system": aBool, "uid": aNumber,
	}
	unitFields   = fields{"contents": aString, "name": aString}
	dropInsShape = listOf(object(unitFields), "name")
)

var fileShape = object(nodeFields, fields{
	"append 22 22": aBool, "append 30": schema.SeriesOf(resourceShape),
	"contents": resourceShape, "mode": modeShape,
})

var customShape = object(fields{"config": aString, "needsNetwork": aBool, "pin": aString})

var storageShape = object(fields{
	"directories 21": listOf(object(nodeFields, fields{"mode": modeShape}), "path"),
	"disks": listOf(object(fields{
		"device": aString, "wipeTable": aBool,
		"partitions": listOf(object(fields{
			"guid 21": aString, "label": aString, "number": aNumber, "resize 32": aBool, "shouldExist 30": aBool,
			"size 20 22": aNumber, "sizeMiB 30": aNumber, "start 20 22": aNumber, "startMiB 30": aNumber,
			"typeGuid": aString, "wipePartitionEntry 30": aBool,
		}), "number"),
	}), "device"),
	"files": listOf(fileShape, "path"),
	"filesystems": listOf(object(fields{
		"device 30": aString, "format 30": aString, "label 30": aString, "mountOptions 31": aSeries,
		"options 30": aSeries, "path": aString, "uuid 30": aString, "wipeFilesystem 30": aBool,
		"name 20 22": aString,
		"mount 20 22": object(fields{
			"create": object(fields{"force": aBool, "options": aSeries}).KeptEmpty(), "device": aString, "format": aString,
			"label 21": aString, "options 21": aSeries, "uuid 21": aString, "wipeFilesystem 21": aBool,
		}).KeptEmpty(),
	}), "device"),
	"links 21": listOf(object(nodeFields, fields{"hard": aBool, "target": aString}), "path"),
	"luks 32": listOf(object(fields{
		"cex 35": object(fields{"enabled": aBool}),
		"clevis": object(fields{
			"custom 32 32": customShape.KeptEmpty(), "custom 33": customShape,
			"tang":      listOf(object(fields{"advertisement 34": aString, "thumbprint": aString, "url": aString}), "url"),
			"threshold": aNumber, "tpm2": aBool,
		}),
		"device": aString, "discard 34": aBool, "keyFile": resourceShape, "label": aString, "name": aString,
		"openOptions 34": aSet, "options": aSeries, "uuid": aString, "wipeVolume": aBool,
	}), "name"),
	"raid": listOf(object(fields{
		"devices": aSet, "level": aString, "name": aString, "options 22": aSeries, "spares": aNumber,
	}), "name"),
}).WithSharedKeys(NodeLists...)

var configShape = object(fields{
	"ignition": object(fields{
		"config":      object(fields{"append 20 22": referencesShape, "merge 30": referencesShape, "replace": referenceShape}),
		"proxy 31":    object(fields{"httpProxy": aString, "httpsProxy": aString, "noProxy": aSet}),
		"security 22": object(fields{"tls": object(fields{"certificateAuthorities": referencesShape})}),
		"timeouts 21": object(fields{"httpResponseHeaders": aNumber, "httpTotal": aNumber}),
		"version":     aString,
	}),
	"kernelArguments 33": object(fields{"shouldExist": aSet, "shouldNotExist": aSet}).WithSharedKeys("shouldExist", "shouldNotExist"),
	"networkd 20 22":     object(fields{"units": listOf(object(unitFields, fields{"dropins 22": dropInsShape}), "name")}),
	"passwd": object(fields{
		"groups": listOf(object(fields{
			"gid": aNumber, "name": aString, "passwordHash": aString, "shouldExist 32": aBool, "system": aBool,
		}), "name"),
		"users": listOf(object(since21(accountFields), fields{
			"create 20 22": object(accountFields).KeptEmpty(), "name": aString, "passwordHash": aString,
			"shouldExist 32": aBool, KeysField: listOf(aString.WithAdvice(KeyMapAdvice), ""),
		}), "name"),
	}),
	"storage": storageShape,
	"systemd": object(fields{
		"units": listOf(object(unitFields, fields{"dropins": dropInsShape, "enable 20 22": aBool, "enabled 21": aBool, "mask": aBool}), "name"),
	}),
})
