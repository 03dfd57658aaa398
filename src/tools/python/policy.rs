//! What confined code may do: the files that Landlock lets it read, and the system calls that seccomp lets it make.

use std::{
    env::{self, consts::ARCH},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, path_beneath_rules};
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
    allowed.push((SYS_fcntl, one_of(1, &[F_GETFD, F_SETFD, F_GETFL])?));
    allowed.push((SYS_ioctl, one_of(1, &[TCGETS as c_int, FIOCLEX as c_int])?));
    if sandbox == Sandbox::Landlock {
        allowed.extend(FINDING_FILES.iter().map(always));
        // Before Linux 6.2, Landlock lets a file be truncated as it is opened.
        let writing = (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) as u64;
        for (call, flags) in OPENING {
            allowed.push((*call, vec![rule(*flags, SeccompCmpOp::MaskedEq(writing), 0)?]));
        }
    }
    let refused = SeccompAction::Errno(EPERM as u32);
    SeccompFilter::new(allowed.into_iter().collect(), refused, SeccompAction::Allow, ARCH.try_into()?)?.try_into()
}

/// Rules that allow reading the interpreter's `modules` and `libraries` and the system's, and nothing else.
/// None if the kernel has no Landlock.
pub fn ruleset(modules: &[PathBuf], libraries: &Path) -> Result<Option<OwnedFd>, String> {
    let mixed = MIXED_FOLDERS.iter().map(Path::new).chain([libraries]);
    let wanted = SYSTEM_PATHS.iter().map(PathBuf::from).chain(modules.iter().cloned());
    let private: Vec<_> = [env::current_dir().ok(), env::home_dir()].into_iter().flatten().collect();
    let private: Vec<_> = private.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    let readable = wanted
        .filter_map(|path| path.canonicalize().ok())
        .filter(|path| !private.iter().any(|folder| folder.starts_with(path)))
        .chain(mixed.flat_map(shared_libraries));
    reading_only(readable).map_err(|error| format!("Landlock: {error}"))
}

fn reading_only(paths: impl Iterator<Item = PathBuf>) -> Result<Option<OwnedFd>, RulesetError> {
    // Seccomp refuses everything that later versions of Landlock add.
    let ruleset = Ruleset::default().handle_access(AccessFs::from_all(ABI::V1))?.create()?;
    Ok(ruleset.add_rules(path_beneath_rules(paths, AccessFs::ReadFile | AccessFs::ReadDir))?.into())
}

fn shared_libraries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_library = |name: &str| name.ends_with(".so") || name.contains(".so.");
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_str().is_some_and(is_library))
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
}
