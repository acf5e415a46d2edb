package machineconfig

import (
	"cmp"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// render is the spec of the pool's rendered config.
func render(parts []part, r release) *tree.Node {
	var (
		ignitions, arguments, added []*tree.Node
		fips                        *tree.Node
		kernel                      = DefaultKernel
		image, extensionsImage      string
	)
	for _, p := range parts {
		if config := p.spec.Get("config"); config != nil {
			ignitions = append(ignitions, beforeMerge(config, r))
		}
		arguments = append(arguments, p.spec.Get("kernelArguments"))
		added = append(added, p.spec.Get("extensions"))
		if p.spec.Get("fips").True() {
			fips = tree.Flag(true)
		}
		if k := KernelType(p.spec.Get("kernelType").Text()); k.special() {
			kernel = k
		}
		if r >= 12 && p.config.root().Get("metadata", "annotations").Exactly(generatedBy).Text() == "" {
			image = cmp.Or(p.spec.Get("osImageURL").Text(), image)
			extensionsImage = cmp.Or(p.spec.Get("baseOSExtensionsContainerImage").Text(), extensionsImage)
		}
	}
	config, argumentsShape := afterMerge(ignition.Merge(ignitions), r), schema.Series
	if r == 12 || r == 13 {
		argumentsShape = schema.Set
	}
	if r == 13 { // it renders Ignition 3.2, which has no place for them
		arguments = append(arguments, config.Get("kernelArguments", "shouldExist"))
		config = config.Set(nil, "kernelArguments", "shouldExist").Map(unlessEmptyObject, "kernelArguments")
	}
	return tree.ObjectOf(
		tree.Field("baseOSExtensionsContainerImage", unlessEmpty(extensionsImage)),
		tree.Field("config", config),
		tree.Field("extensions", schema.Merge(schema.Series, added)),
		tree.Field("fips", fips),
		tree.Field("kernelArguments", schema.Merge(argumentsShape, arguments)),
		tree.Field("kernelType", tree.Str(string(kernel))),
		tree.Field("osImageURL", unlessEmpty(image)))
}

func mapFiles(config *tree.Node, f func(*tree.Node) *tree.Node) *tree.Node {
	return config.Map(f, "storage", "files", tree.Each)
}

// From 4.20 the operator keeps a file from inheriting an earlier one's gzip flag.
const resetsCompression release = 20

func beforeMerge(config *tree.Node, r release) *tree.Node {
	return mapFiles(config, func(file *tree.Node) *tree.Node {
		if r < resetsCompression || file == nil || file.Get("contents", "compression") != nil {
			return file
		}
		return file.Set(tree.Str(""), "contents", "compression")
	})
}

func afterMerge(config *tree.Node, r release) *tree.Node {
	rendered := schema.Version(32)
	if r >= 19 {
		rendered = 35
	} else if r >= 14 {
		rendered = 34
	}
	return mapFiles(config, func(file *tree.Node) *tree.Node {
		if r >= resetsCompression {
			file = withoutEmptyCompression(file)
		}
		if r >= 12 {
			file = ignition.WithOverwrite(file)
		}
		return file
	}).Set(tree.Str(rendered.String()), "ignition", "version")
}

func withoutEmptyCompression(file *tree.Node) *tree.Node {
	if file.Get("contents", "compression").Text() != "" {
		return file
	}
	return file.Set(nil, "contents", "compression").Map(unlessEmptyObject, "contents")
}

func unlessEmptyObject(n *tree.Node) *tree.Node {
	if len(n.Members()) == 0 {
		return nil
	}
	return n
}
