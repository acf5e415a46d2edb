package machineconfig

import (
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A shape describes one value of an Ignition config, for reading and merging.
type shape struct {
	kind   tree.Kind
	fields []field // of an object, sorted
	item   *shape  // of a list
	// key names what identifies an item. Items with the same key merge; "" is the
	// item itself. A list that repeats is concatenated and may hold duplicates.
	key     string
	repeats bool
	// rivals are lists of an object that share one set of keys.
	rivals []string
}

type field struct {
	name         string
	shape        *shape
	since, until version
}

type fields map[string]*shape

var (
	aString = &shape{kind: tree.String}
	aNumber = &shape{kind: tree.Number}
	aBool   = &shape{kind: tree.Bool}
	aSet    = listOf(aString, "")
	aSeries = &shape{kind: tree.List, item: aString, repeats: true}
)

func listOf(item *shape, key string) *shape { return &shape{kind: tree.List, item: item, key: key} }

// object takes names with an optional range: "luks 32" from 3.2, "create 22 22" in 2.2 alone.
func object(groups ...fields) *shape {
	s := &shape{kind: tree.Object}
	digits := func(s string) version { return version(s[0]-'0')*10 + version(s[1]-'0') }
	for _, group := range groups {
		for spec, value := range group {
			words := strings.Fields(spec)
			f := field{name: words[0], shape: value, until: latestVersion}
			if len(words) > 1 {
				f.since = digits(words[1])
			}
			if len(words) > 2 {
				f.until = digits(words[2])
			}
			s.fields = append(s.fields, f)
		}
	}
	slices.SortFunc(s.fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	return s
}

func (s *shape) withRivals(names ...string) *shape {
	s.rivals = names
	return s
}

// keyOf identifies an item of the list s.
func (s *shape) keyOf(item *tree.Node) string {
	switch s.key {
	case "":
		return item.Text()
	case "number": // a partition
		if n, _ := item.Get("number").Int(); n == 0 {
			return "label:" + item.Get("label").Text()
		}
	}
	return item.Get(s.key).Text()
}

var (
	headersShape  = listOf(object(fields{"name": aString, "value": aString}), "name")
	resourceShape = object(fields{
		"compression": aString, "httpHeaders 31": headersShape, "source": aString,
		"verification": object(fields{"hash": aString}),
	})
	resourcesShape = listOf(resourceShape, "source")
	ownerShape     = object(fields{"id": aNumber, "name": aString})
	nodeFields     = fields{"filesystem 22 22": aString, "group": ownerShape, "overwrite": aBool, "path": aString, "user": ownerShape}
	accountFields  = fields{
		"gecos": aString, "groups": aSet, "homeDir": aString, "noCreateHome": aBool, "noLogInit": aBool,
		"noUserGroup": aBool, "primaryGroup": aString, "shell": aString, "system": aBool, "uid": aNumber,
	}
	unitFields = fields{
		"contents": aString, "name": aString,
		"dropins": listOf(object(fields{"contents": aString, "name": aString}), "name"),
	}
)

var fileShape = object(nodeFields, fields{
	"append 22 22": aBool, "append 30": {kind: tree.List, item: resourceShape, repeats: true},
	"contents": resourceShape, "mode": aNumber,
})

var storageShape = object(fields{
	"directories": listOf(object(nodeFields, fields{"mode": aNumber}), "path"),
	"disks": listOf(object(fields{
		"device": aString, "wipeTable": aBool,
		"partitions": listOf(object(fields{
			"guid": aString, "label": aString, "number": aNumber, "resize 32": aBool, "shouldExist 30": aBool,
			"size 22 22": aNumber, "sizeMiB 30": aNumber, "start 22 22": aNumber, "startMiB 30": aNumber,
			"typeGuid": aString, "wipePartitionEntry 30": aBool,
		}), "number"),
	}), "device"),
	"files": listOf(fileShape, "path"),
	"filesystems": listOf(object(fields{
		"device 30": aString, "format 30": aString, "label 30": aString, "mountOptions 31": aSeries,
		"options 30": aSeries, "path": aString, "uuid 30": aString, "wipeFilesystem 30": aBool,
		"name 22 22": aString,
		"mount 22 22": object(fields{
			"create": object(fields{"force": aBool, "options": aSeries}), "device": aString, "format": aString,
			"label": aString, "options": aSeries, "uuid": aString, "wipeFilesystem": aBool,
		}),
	}), "device"),
	"links": listOf(object(nodeFields, fields{"hard": aBool, "target": aString}), "path"),
	"luks 32": listOf(object(fields{
		"cex 35": object(fields{"enabled": aBool}),
		"clevis": object(fields{
			"custom":    object(fields{"config": aString, "needsNetwork": aBool, "pin": aString}),
			"tang":      listOf(object(fields{"advertisement 34": aString, "thumbprint": aString, "url": aString}), "url"),
			"threshold": aNumber, "tpm2": aBool,
		}),
		"device": aString, "discard 34": aBool, "keyFile": resourceShape, "label": aString, "name": aString,
		"openOptions 34": aSet, "options": aSeries, "uuid": aString, "wipeVolume": aBool,
	}), "name"),
	"raid": listOf(object(fields{
		"devices": aSet, "level": aString, "name": aString, "options": aSeries, "spares": aNumber,
	}), "name"),
}).withRivals("directories", "files", "links")

var ignitionShape = object(fields{
	"ignition": object(fields{
		"config":   object(fields{"append 22 22": resourcesShape, "merge 30": resourcesShape, "replace": resourceShape}),
		"proxy 31": object(fields{"httpProxy": aString, "httpsProxy": aString, "noProxy": aSet}),
		"security": object(fields{"tls": object(fields{"certificateAuthorities": resourcesShape})}),
		"timeouts": object(fields{"httpResponseHeaders": aNumber, "httpTotal": aNumber}),
		"version":  aString,
	}),
	"kernelArguments 33": object(fields{"shouldExist": aSet, "shouldNotExist": aSet}).withRivals("shouldExist", "shouldNotExist"),
	"networkd 22 22":     object(fields{"units": listOf(object(unitFields), "name")}),
	"passwd": object(fields{
		"groups": listOf(object(fields{
			"gid": aNumber, "name": aString, "passwordHash": aString, "shouldExist 32": aBool, "system": aBool,
		}), "name"),
		"users": listOf(object(accountFields, fields{
			"create 22 22": object(accountFields), "name": aString, "passwordHash": aString,
			"shouldExist 32": aBool, keysField: aSet,
		}), "name"),
	}),
	"storage": storageShape,
	"systemd": object(fields{
		"units": listOf(object(unitFields, fields{"enable 22 22": aBool, "enabled": aBool, "mask": aBool}), "name"),
	}),
})

// specShape leaves out config, which has a version of its own.
var specShape = object(fields{
	"baseOSExtensionsContainerImage": aString, "extensions": aSeries, "fips": aBool,
	"kernelArguments": aSeries, "kernelType": aString, "osImageURL": aString,
})
