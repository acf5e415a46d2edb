package operator

import (
	"cmp"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// From this release, the operator keeps a file from inheriting an earlier one's gzip flag.
const resetsCompression Release = 20

// render returns the spec of the pool's rendered config.
func render(sources []source, release Release) *tree.Node {
	var (
		configs, arguments, extensions []*tree.Node
		fips                           *tree.Node
		image, extensionsImage         string
	)
	kernelType := defaultKernel

	for _, s := range sources {
		if config := s.spec.Get("config"); config != nil {
			configs = append(configs, beforeMerge(config, release))
		}

		arguments = append(arguments, s.spec.Get("kernelArguments"))
		extensions = append(extensions, s.spec.Get("extensions"))

		if s.spec.Get("fips").True() {
			fips = tree.Flag(true)
		}
		if wanted := s.spec.Get("kernelType").Text(); isSpecialKernel(wanted) {
			kernelType = wanted
		}

		if release >= 12 && !s.generated {
			image = cmp.Or(s.spec.Get("osImageURL").Text(), image)
			extensionsImage = cmp.Or(s.spec.Get("baseOSExtensionsContainerImage").Text(), extensionsImage)
		}
	}

	config := afterMerge(ignition.Merge(configs), release)
	if release == 13 { // it renders Ignition 3.2, which has no place for kernel arguments
		arguments = append(arguments, config.Get("kernelArguments", "shouldExist"))
		config = config.Without("kernelArguments", "shouldExist").Map(tree.NilIfEmpty, "kernelArguments")
	}

	argumentsShape := schema.Series
	if release.dropsRepeatedArguments() {
		argumentsShape = schema.Set
	}

	return tree.ObjectOf(
		tree.Field("baseOSExtensionsContainerImage", tree.OptionalStr(extensionsImage)),
		tree.Field("config", config),
		tree.Field("extensions", schema.Merge(schema.Series, extensions)),
		tree.Field("fips", fips),
		tree.Field("kernelArguments", schema.Merge(argumentsShape, arguments)),
		tree.Field("kernelType", tree.Str(kernelType)),
		tree.Field("osImageURL", tree.OptionalStr(image)))
}

func mapFiles(config *tree.Node, edit func(file *tree.Node) *tree.Node) *tree.Node {
	return config.Map(edit, "storage", "files", tree.Each)
}

func beforeMerge(config *tree.Node, release Release) *tree.Node {
	if release < resetsCompression {
		return config
	}

	return mapFiles(config, func(file *tree.Node) *tree.Node {
		if file == nil || file.Get("contents", "compression") != nil {
			return file
		}
		return file.Set(tree.Str(""), "contents", "compression")
	})
}

func afterMerge(config *tree.Node, release Release) *tree.Node {
	config = mapFiles(config, func(file *tree.Node) *tree.Node {
		if release >= resetsCompression && file.Get("contents", "compression").Text() == "" {
			file = file.Without("contents", "compression").Map(tree.NilIfEmpty, "contents")
		}
		if release >= 12 {
			file = ignition.WithOverwrite(file)
		}
		return file
	})

	return config.Set(tree.Str(release.renderedVersion().String()), "ignition", "version")
}
