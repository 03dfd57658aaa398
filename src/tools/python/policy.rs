//! What confined code may do: the files that Landlock lets it use, and the system calls that seccomp lets it make.

use std::{
    env::{self, consts::ARCH},
    fs::File,
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use libc::*;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::config::Sandbox;

#[rustfmt::skip]
const SYSTEM_PATHS: &[&str] = &[
    "/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/lib/aarch64-linux-gnu",
    "/usr/lib64", "/lib64", "/etc/ld.so.cache", "/usr/share/zoneinfo", "/usr/share/fonts", "/usr/share/matplotlib",
];
/// Other programs keep their files here too, so only the shared libraries are readable.
const MIXED_FOLDERS: &[&str] = &["/usr/lib", "/lib", "/usr/local/lib"];

/// Memory, time, signals to itself, and descriptors that are already open.
#[rustfmt::skip]
const COMPUTING: &[c_long] = &[
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_close, SYS_close_range, SYS_fstat,
    SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_brk, SYS_futex, SYS_getrandom,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_setitimer, SYS_restart_syscall,
    SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_gettimeofday, SYS_pselect6,
    SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getcwd, SYS_uname, SYS_getrusage,
    SYS_times, SYS_sched_getaffinity, SYS_sched_yield, SYS_exit, SYS_exit_group,
    #[cfg(target_arch = "x86_64")] SYS_alarm,
    #[cfg(target_arch = "x86_64")] SYS_select,
];

/// What importing a module needs, besides opening it.
#[rustfmt::skip]
const FINDING_FILES: &[c_long] = &[
    SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_getdents64, SYS_sysinfo,
    #[cfg(target_arch = "x86_64")] SYS_stat,
    #[cfg(target_arch = "x86_64")] SYS_lstat,
    #[cfg(target_arch = "x86_64")] SYS_access,
    #[cfg(target_arch = "x86_64")] SYS_readlink,
];

/// Landlock keeps these to the worker's folder. It does not cover a file's mode, owner or times, so those stay refused.
#[rustfmt::skip]
const WRITING_FILES: &[c_long] = &[
    SYS_pwrite64, SYS_ftruncate, SYS_fsync, SYS_fdatasync, SYS_unlinkat, SYS_renameat,
    #[cfg(target_arch = "x86_64")] SYS_unlink,
    #[cfg(target_arch = "x86_64")] SYS_rename,
];

/// Each with the position of its flags.
#[rustfmt::skip]
const OPENING: &[(c_long, u8)] = &[(SYS_openat, 2), #[cfg(target_arch = "x86_64")] (SYS_open, 1)];

/// A BPF program, as the kernel takes it, under which every call that is not listed fails with `EPERM`.
pub fn seccomp_filter(sandbox: Sandbox) -> Result<Vec<u8>, String> {
    let program = allow_list(sandbox).map_err(|error| format!("seccomp: {error}"))?;
    let bytes =
        |op: &seccompiler::sock_filter| [&op.code.to_ne_bytes()[..], &[op.jt, op.jf], &op.k.to_ne_bytes()].concat();
    Ok(program.iter().flat_map(bytes).collect())
}

fn allow_list(sandbox: Sandbox) -> Result<BpfProgram, BackendError> {
    let rule = |argument, comparison, value: u64| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)?])
    };
    let one_of = |argument, values: &[c_int]| -> Result<Vec<_>, _> {
        values.iter().map(|value| rule(argument, SeccompCmpOp::Eq, *value as u64)).collect()
    };
    let always = |call: &c_long| (*call, Vec::new());
    let mut allowed: Vec<_> = COMPUTING.iter().map(always).collect();
    allowed.push((SYS_madvise, one_of(2, &[MADV_DONTNEED, MADV_FREE])?));
    // NumPy duplicates a descriptor to write an array, and SQLite locks its file.
    allowed.push((SYS_fcntl, one_of(1, &[F_GETFD, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC, F_GETLK, F_SETLK])?));
    allowed.push((SYS_ioctl, one_of(1, &[TCGETS as c_int, FIOCLEX as c_int])?));
    if sandbox == Sandbox::Landlock {
        allowed.extend(FINDING_FILES.iter().chain(WRITING_FILES).map(always));
        // Before Linux 6.2, Landlock lets a file be truncated as it is opened for reading.
        let modes = [(O_ACCMODE | O_TRUNC, O_RDONLY), (O_ACCMODE, O_WRONLY), (O_ACCMODE, O_RDWR)];
        for (call, flags) in OPENING {
            let rules = modes.map(|(mask, mode)| rule(*flags, SeccompCmpOp::MaskedEq(mask as u64), mode as u64));
            allowed.push((*call, rules.into_iter().collect::<Result<_, _>>()?));
        }
    }
    let refused = SeccompAction::Errno(EPERM as u32);
    SeccompFilter::new(allowed.into_iter().collect(), refused, SeccompAction::Allow, ARCH.try_into()?)?.try_into()
}

/// The interpreter's `modules` and `libraries`, and the system's.
pub fn readable(modules: &[PathBuf], libraries: &Path) -> Vec<PathBuf> {
    let mixed = MIXED_FOLDERS.iter().map(Path::new).chain([libraries]);
    let wanted = SYSTEM_PATHS.iter().map(PathBuf::from).chain(modules.iter().cloned());
    let private: Vec<_> = [env::current_dir().ok(), env::home_dir()].into_iter().flatten().collect();
    let private: Vec<_> = private.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    wanted
        .filter_map(|path| path.canonicalize().ok())
        .filter(|path| !private.iter().any(|folder| folder.starts_with(path)))
        .chain(mixed.flat_map(shared_libraries))
        .collect()
}

/// Rules that allow reading `readable`, keeping regular files in `own`, and nothing else. None if the kernel has no
/// Landlock.
pub fn ruleset(readable: &[PathBuf], own: Option<&Path>) -> io::Result<Option<OwnedFd>> {
    let reading = AccessFs::ReadFile | AccessFs::ReadDir;
    let keeping = reading | AccessFs::WriteFile | AccessFs::MakeReg | AccessFs::RemoveFile;
    let rules = path_beneath_rules(readable, reading).chain(path_beneath_rules(own, keeping));
    // Seccomp refuses what later versions of Landlock add.
    let ruleset = Ruleset::default().handle_access(AccessFs::from_all(ABI::V1));
    let ruleset = ruleset.and_then(|it| it.create()?.add_rules(rules));
    ruleset.map(Into::into).map_err(|error| io::Error::other(format!("Landlock: {error}")))
}

/// While a file is leased, any other `open` of it waits. False if the file system has no leases.
pub fn set_lease(file: &File, is_held: bool) -> bool {
    const F_SETSIG: c_int = 10;
    // SAFETY: the descriptor is open, and these commands take only numbers.
    unsafe {
        // The kernel signals the holder when an `open` waits. The default signal would end it; this one is ignored.
        fcntl(file.as_raw_fd(), F_SETSIG, SIGURG) == 0
            && fcntl(file.as_raw_fd(), F_SETLEASE, if is_held { F_WRLCK } else { F_UNLCK }) == 0
    }
}

/// False once an `open` is waiting.
pub fn has_lease(file: &File) -> bool {
    // SAFETY: the descriptor is open, and the command takes no argument.
    unsafe { fcntl(file.as_raw_fd(), F_GETLEASE) == F_WRLCK }
}

fn shared_libraries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_library = |name: &str| name.ends_with(".so") || name.contains(".so.");
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_str().is_some_and(is_library))
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
}
