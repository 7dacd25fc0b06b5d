package stack

import (
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/builtin"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
)

// ruleFile is knowledge/stacks.toml, whose comments say what each list means.
type ruleFile struct {
	Communication struct {
		Modules         text.Globs
		Functions       text.Globs
		MPIModules      text.Globs `toml:"mpi_modules"`
		RecorderFiles   text.Globs `toml:"recorder_files"`
		MPICalls        text.Globs `toml:"mpi_calls"`
		PollingCalls    text.Globs `toml:"polling_calls"`
		RemotePolls     text.Globs `toml:"remote_polls"`
		SpinningCalls   text.Globs `toml:"spinning_calls"`
		RetryingCalls   text.Globs `toml:"retrying_calls"`
		ExternalCalls   text.Globs `toml:"external_calls"`
		StoreCalls      text.Globs `toml:"store_calls"`
		DataFunctions   text.Globs `toml:"data_functions"`
		CallbackCallers text.Globs `toml:"callback_callers"`
		LocalCalls      text.Globs `toml:"local_calls"`
		Collectives     text.Globs `toml:"collective_calls"`
		RootedCalls     text.Globs `toml:"rooted_calls"`
		FinalCalls      text.Globs `toml:"final_calls"`
		InitialCalls    text.Globs `toml:"initial_calls"`
		BufferedCalls   text.Globs `toml:"buffered_calls"`
		Pauses          []struct {
			Functions      text.Globs
			LongestSeconds float64 `toml:"longest_seconds"`
		}
	}
	Device struct {
		Modules      text.Globs
		Functions    text.Globs
		PollingCalls text.Globs `toml:"polling_calls"`
		Compilers    text.Globs
	}
	Service struct {
		Functions   text.Globs
		ThreadNames text.Globs `toml:"thread_names"`
		Pools       text.Globs
	}
	Libraries struct {
		Modules, Functions, Files text.Globs
	}
	Python struct {
		CommunicationFiles text.Globs `toml:"communication_files"`
		Calls              text.Globs
		DelegatingFiles    text.Globs `toml:"delegating_files"`
		LocalSteps         text.Globs `toml:"local_steps"`
		LibraryFiles       text.Globs `toml:"library_files"`
		Wrappers           text.Globs
		WaitingFiles       text.Globs `toml:"waiting_files"`
		ChildFiles         text.Globs `toml:"child_files"`
		Interpreters       text.Globs
	}
	System struct {
		Modules             text.Globs
		EntryFunctions      text.Globs `toml:"entry_functions"`
		JoinFunctions       text.Globs `toml:"join_functions"`
		DelegatingFunctions text.Globs `toml:"delegating_functions"`
		ThreadWaits         text.Globs `toml:"thread_waits"`
		SleepFunctions      text.Globs `toml:"sleep_functions"`
		SpinFunctions       text.Globs `toml:"spin_functions"`
		IdleModules         text.Globs `toml:"idle_modules"`
	}
}

var rules = sync.OnceValue(func() *ruleFile { return builtin.Decode[ruleFile]("knowledge/stacks.toml") })

// mpiAlias matches the C, profiling and Fortran names of an MPI call, and two that Open MPI's calls jump to.
var mpiAlias = text.LazyPattern(`^(?i:p?mpi_([a-z0-9_]+?)(?:_f08ts|_f08|_f|_c)?_*|ompi_([a-z0-9_]+?)_f|ompi_mpi_(init|finalize))(?:@.*)?$`)

// MPICall returns the standard name of the MPI call that function is an alias
// of, or "" if it is none.
func MPICall(function string) string {
	if len(function) < 5 || function[3] != '_' && function[4] != '_' {
		return ""
	}
	match := mpiAlias().FindStringSubmatch(function)
	if match == nil {
		return ""
	}
	name := strings.ToLower(match[1] + match[2] + match[3])
	return "MPI_" + strings.ToUpper(name[:1]) + name[1:]
}

// IsCollective reports whether every rank of a group must make this same call.
func IsCollective(call string) bool { return rules().Communication.Collectives.Match(call) }

// IsRooted reports whether call is a collective that one rank may leave before the others have got its message.
func IsRooted(call string) bool { return rules().Communication.RootedCalls.Match(call) }

// IsFinal reports whether call shuts communication down.
func IsFinal(call string) bool { return rules().Communication.FinalCalls.Match(call) }

// IsInitial reports whether call starts communication up.
func IsInitial(call string) bool { return rules().Communication.InitialCalls.Match(call) }

// IsBuffered reports whether call blocks or not as the library sees fit.
func IsBuffered(call string) bool { return rules().Communication.BufferedCalls.Match(call) }

// IsSpinning reports whether call causes traffic of its own while it waits.
func IsSpinning(call string) bool { return rules().Communication.SpinningCalls.Match(call) }

func isPolling(call string) bool {
	return rules().Communication.PollingCalls.Match(call) || rules().Communication.RemotePolls.Match(call)
}

// IsRetrying reports whether call pauses for long between its tries to connect.
func IsRetrying(call string) bool { return rules().Communication.RetryingCalls.Match(call) }

// LongestPause returns for how long a native thread may pause between its tries to connect, or zero if it makes none.
func LongestPause(frames []Frame) time.Duration {
	for _, pause := range rules().Communication.Pauses {
		if anyFunction(frames, pause.Functions) {
			return time.Duration(pause.LongestSeconds * float64(time.Second))
		}
	}
	return 0
}

// IsExternal reports whether call may wait for a program outside the job.
func IsExternal(call string) bool { return rules().Communication.ExternalCalls.Match(call) }

// IsStoreCall reports whether call asks a store that is reached by TCP.
func IsStoreCall(call string) bool { return rules().Communication.StoreCalls.Match(call) }

// IsCommunicationModule reports whether the file is part of a communication library.
func IsCommunicationModule(file string) bool {
	return rules().Communication.Modules.Match(path.Base(file))
}

// IsMPIModule reports whether the file is an MPI library itself.
func IsMPIModule(file string) bool { return rules().Communication.MPIModules.Match(path.Base(file)) }

// IsRecorderFile reports whether the file belongs to rankwatch's recorder of MPI calls.
func IsRecorderFile(file string) bool {
	return rules().Communication.RecorderFiles.Match(path.Base(file))
}

// IsDeviceModule reports whether the file is part of a GPU's driver or runtime.
func IsDeviceModule(file string) bool { return rules().Device.Modules.Match(path.Base(file)) }

// IsSystem reports whether the frame belongs to the C library or a runtime like it.
func (f Frame) IsSystem() bool { return rules().System.Modules.Match(path.Base(f.Module)) }

// IsInterpreter reports whether the native frame belongs to Python itself.
func (f Frame) IsInterpreter() bool { return rules().Python.Interpreters.Match(path.Base(f.Module)) }

// IsWaiting reports whether the Python frame waits for another thread or process.
func (f Frame) IsWaiting() bool { return rules().Python.WaitingFiles.Match(f.File) }

// AwaitsChild reports whether the Python frame waits for a child process.
func (f Frame) AwaitsChild() bool { return rules().Python.ChildFiles.Match(f.File) }

// Yields reports whether the native frame gives up its core without sleeping.
func (f Frame) Yields() bool { return rules().System.SpinFunctions.Match(f.Function) }

// Sleeps reports whether the native frame is clock_nanosleep, by any of its names.
func (f Frame) Sleeps() bool { return rules().System.SleepFunctions.Match(f.Function) }

// IsLibrary reports whether the frame is anything but the user's own code.
func (f Frame) IsLibrary() bool {
	if rules().Python.LibraryFiles.Match(f.File) {
		return true
	}
	if path.Ext(f.File) == ".py" {
		return false
	}
	known := &rules().Libraries
	return f.IsSystem() || f.communicates() || IsDeviceModule(f.Module) ||
		known.Modules.Match(path.Base(f.Module)) || known.Functions.Match(f.Function) || known.Files.Match(f.File)
}

func (f Frame) compiles() bool { return rules().Device.Compilers.Match(path.Base(f.Module)) }

func (f Frame) communicates() bool {
	known := &rules().Communication
	return IsCommunicationModule(f.Module) || IsRecorderFile(f.Module) || known.Functions.Match(f.Function) ||
		known.MPICalls.Match(strings.TrimPrefix(f.Function, "P"))
}

func (f Frame) drivesDevice() bool {
	return IsDeviceModule(f.Module) || rules().Device.Functions.Match(f.Function)
}

// anyFunction reports whether one of the frames is in one of the functions.
func anyFunction(frames []Frame, functions text.Globs) bool {
	return slices.ContainsFunc(frames, func(f Frame) bool { return functions.Match(f.Function) })
}

// anyCall is anyFunction for functions that may leave no frame, or no name, of their own.
func anyCall(frames []Frame, functions text.Globs) bool {
	return slices.ContainsFunc(frames, func(f Frame) bool { return functions.Match(f.Function) || functions.Match(f.Callee) })
}
