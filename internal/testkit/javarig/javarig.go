// Package javarig compiles and runs Java programs against Debian's unmodified ActiveMQ client, Spring
// and JUnit. It also runs Debian's ActiveMQ broker, for the tests that compare Mooring with it.
//
//	classes := javarig.Compile(t, "testdata/java")
//	output, err := javarig.Command(t, classes, "Main", "an argument").CombinedOutput()
package javarig

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// libraries are the jars on every program's class path, by the Debian package that brings them.
var libraries = []struct {
	debianPackage string
	jars          []string
}{
	{"libactivemq-java", []string{
		"activemq-client", "hawtbuf", "slf4j-api", "slf4j-simple",
		"geronimo-jms_1.1_spec", "geronimo-j2ee-management-1.1-spec",
	}},
	{"libspring-jms-java", []string{
		"spring3-jms", "spring3-core", "spring3-beans", "spring3-context", "spring3-aop",
		"spring3-expression", "spring3-messaging", "spring3-transaction", "commons-logging",
	}},
	{"junit4", []string{"junit4", "hamcrest"}},
}

// jvmFlags make a short-lived JVM start sooner and use less of a shared machine.
var jvmFlags = []string{
	"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Dfile.encoding=UTF-8",
	// ActiveMQ looks up the names of local addresses, which must not wait for a name server.
	"-Djdk.net.hosts.file=/etc/hosts",
}

// Need skips the test unless Java and the libraries are installed. In CI it fails the test instead.
func Need(t testing.TB) {
	t.Helper()
	for _, program := range []string{"java", "javac"} {
		if _, err := exec.LookPath(program); err != nil {
			lacks(t, "default-jdk-headless")
		}
	}
	for _, library := range libraries {
		for _, jar := range library.jars {
			if _, err := os.Stat(jarPath(jar)); err != nil {
				lacks(t, library.debianPackage)
			}
		}
	}
}

func lacks(t testing.TB, debianPackage string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("needs Debian's %s, which .ci/run installs", debianPackage)
	}
	t.Skipf("needs Debian's %s", debianPackage)
}

func jarPath(name string) string { return "/usr/share/java/" + name + ".jar" }

// classPath returns a class path of the folders and then the libraries.
func classPath(dirs ...string) string {
	entries := slices.Clone(dirs)
	for _, library := range libraries {
		for _, jar := range library.jars {
			entries = append(entries, jarPath(jar))
		}
	}
	return strings.Join(entries, string(os.PathListSeparator))
}

// compiled has the class files of each list of folders that Compile has been given. They are kept in
// memory, so that each test gets a copy that ends with it, and no package needs a TestMain to clean up.
var compiled = struct {
	sync.Mutex
	classes map[string]fstest.MapFS
}{classes: make(map[string]fstest.MapFS)}

// Compile compiles every Java file in and below the folders, and returns a folder with the classes.
// A warning is an error. The compiler runs once in a test binary for each list of folders. Compile calls Need.
func Compile(t testing.TB, dirs ...string) (classDir string) {
	t.Helper()
	Need(t)
	compiled.Lock()
	defer compiled.Unlock()
	classDir = t.TempDir()
	key := strings.Join(dirs, "\n")
	if classes, found := compiled.classes[key]; found {
		rig.Check(t, os.CopyFS(classDir, classes))
		return classDir
	}

	// The two lints that are off find fault only with Debian's jars: their manifests name
	// jars that are not installed, and their classes carry annotations from those.
	args := []string{"-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-encoding", "UTF-8", "-cp", classPath(), "-d", classDir}
	for _, flag := range jvmFlags {
		args = append(args, "-J"+flag)
	}
	for _, dir := range dirs {
		// Reading the sources here lets go test's cache know that the result depends on them.
		for name := range readFiles(t, dir, ".java") {
			args = append(args, filepath.Join(dir, name))
		}
	}
	output, err := exec.CommandContext(rig.Context(t), "javac", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("javac: %v\n%s", err, output)
	}
	compiled.classes[key] = readFiles(t, classDir, ".class")
	return classDir
}

// readFiles returns the files in and below dir that have the extension.
func readFiles(t testing.TB, dir, extension string) fstest.MapFS {
	t.Helper()
	files := make(fstest.MapFS)
	root := os.DirFS(dir)
	rig.Check(t, fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != extension {
			return err
		}
		data, err := fs.ReadFile(root, name)
		files[name] = &fstest.MapFile{Data: data}
		return err
	}))
	return files
}

// Command returns the command that runs a class from Compile. The caller starts it and waits for it. It is
// killed when the test ends, or after rig.Timeout. The libraries log only their errors, to standard error.
//
// The command's Env is the test's own environment, for the caller to append to.
func Command(t testing.TB, classDir, mainClass string, args ...string) *exec.Cmd {
	options := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", classPath(classDir), mainClass}
	cmd := exec.CommandContext(rig.Context(t), "java", slices.Concat(jvmFlags, options, args)...)
	cmd.Env = os.Environ()
	return cmd
}
