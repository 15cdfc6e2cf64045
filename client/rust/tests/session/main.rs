//! The crate against a real daemon and kernel. `scripts/test rust` starts the daemon and runs these.
#![allow(clippy::incompatible_msrv)] // only the crate is for older compilers too

mod rig;

use std::backtrace::Backtrace;
use std::collections::HashSet;
use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, io, process, thread};

use rig::{options, probed, Rig, USER};
use stackd::{End, Frame, FrameKind, LossCause, LossKind, Record, Session, Stack, Word};

const PATIENCE: Duration = Duration::from_secs(60);
const ENOTCONN: i32 = 107;

fn function(frame: &Frame) -> &str {
    frame.function().map_or("", |name| name.to_str().unwrap())
}

fn drain(session: &Session) -> Vec<Record> {
    session.finish(PATIENCE).unwrap();
    session.poll(Duration::ZERO).unwrap()
}

#[inline(never)]
fn descend(depth: u32, traceback: &mut String) {
    if depth > 0 {
        return descend(depth - 1, traceback);
    }
    probed();
    *traceback = format!("{:#}", Backtrace::force_capture());
}

#[test]
#[ignore = "needs a daemon"]
fn stack_equals_the_runtimes_traceback() {
    let (rig, session) = Rig::bound(options().lines(true));
    let mut traceback = String::new();
    let id = rig.id_with(USER, || descend(3, &mut traceback));
    let stack = session.lookup(id, PATIENCE).unwrap();

    // The two agree from the caller of the innermost descend() on.
    let addresses = traceback
        .split_whitespace()
        .filter_map(|word| word.strip_prefix("0x"));
    let mut expected: Vec<_> = addresses
        .map(|hex| u64::from_str_radix(hex, 16).unwrap())
        .collect();
    expected.retain(|&address| address != 0);
    let frames: Vec<_> = stack.frames().collect();
    let mut addresses: Vec<_> = frames[2..].iter().map(|frame| frame.ip).collect();
    expected.dedup();
    addresses.dedup();
    assert!(addresses.len() > 10, "{stack:#?}");
    assert!(expected.ends_with(&addresses), "{stack:#?}\n{traceback}");

    assert_eq!((stack.id(), stack.end()), (id, End::COMPLETE));
    assert_eq!(stack.end().to_string(), "complete");
    assert_eq!(frames[0].to_string(), "probed");
    assert_eq!(
        (frames[0].ip, frames[0].offset),
        (probed as *const () as u64, 0)
    );
    let program = env::current_exe().unwrap();
    let notes = Command::new("readelf").arg("-n").arg(&program).output();
    let notes = String::from_utf8(notes.unwrap().stdout).unwrap();
    for frame in &frames[1..5] {
        assert!(
            function(frame).starts_with("session::descend"),
            "{stack:#?}"
        );
        assert_eq!(frame.kind, FrameKind::NATIVE);
        assert_eq!(frame.module().unwrap(), program.to_str().unwrap());
        assert!(notes.contains(&format!("Build ID: {}\n", frame.build_id().unwrap())));
        assert!(frame.file().unwrap().to_str().unwrap().ends_with(file!()));
        assert!(!frame.guessed && !frame.inlined);
    }
    let line = |frame: &Frame| include_str!("main.rs").lines().nth(frame.line as usize - 1);
    assert_eq!(line(frames[1]).unwrap().trim(), "probed();");
    assert!(line(frames[2]).unwrap().contains("descend(depth - 1"));
    assert_eq!((stack.labels().len(), stack.labels_cut()), (0, false));
}

#[test]
#[ignore = "needs a daemon"]
fn stack_outlives_its_id_and_its_session_in_another_thread() {
    let (rig, session) = Rig::bound(options().max_depth(2));
    let id = rig.id();
    let lookup = || session.lookup(id, None).unwrap();
    let stack: Stack = thread::scope(|scope| scope.spawn(lookup).join().unwrap());
    let copy = stack.clone();
    session.forget(id).unwrap();
    let error = session.lookup(id, None).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert_eq!(
        error.to_string(),
        format!("stack {id} was lost or forgotten")
    );

    drop((session, stack));
    assert_eq!(rig.id(), -ENOTCONN);
    assert_eq!((copy.end(), copy.frames().len()), (End::MAX_DEPTH, 2));
    assert_eq!(function(copy.frames().next().unwrap()), "probed");
}

#[test]
#[ignore = "needs a daemon"]
fn binding_comes_and_goes_and_calls_are_counted() {
    let rig = Rig::unbound();
    let session = options().max_stacks(1).connect().unwrap();
    assert_eq!(rig.id(), -ENOTCONN);
    let maps: Vec<_> = rig.object.maps().collect();
    session.bind_with_maps(rig.program(), &maps).unwrap();

    assert!(rig.id() > 0);
    assert!(rig.id() < 0, "another stack is one too many");
    for _ in 0..2 {
        assert!(rig.id_with(u64::MAX, || probed()) < 0);
    }
    session.sync(PATIENCE).unwrap();
    let counters = session.counters().unwrap();
    assert_eq!((counters.ids, counters.resolved), (1, 1));
    assert_eq!((counters.max_stacks, counters.bad_flags), (1, 2));

    session.unbind(rig.program()).unwrap();
    assert_eq!(rig.id(), -ENOTCONN);
}

#[test]
#[ignore = "needs a daemon"]
fn poll_delivers_a_stack_and_then_its_event() {
    let (rig, session) = Rig::bound(
        options()
            .poll_events(true)
            .poll_stacks(true)
            .no_lookup(true),
    );
    let id = rig.emit(42..43);
    let records = drain(&session);
    let [Record::Stack(stack), Record::Event(event)] = &records[..] else {
        panic!("{records:?}");
    };
    assert_eq!((stack.id(), event.stack_id, event.value), (id, id, 42));
    assert_eq!(function(stack.frames().next().unwrap()), "probed");
    let thread = fs::read_link("/proc/thread-self").unwrap();
    assert_eq!(
        thread.to_str(),
        Some(&*format!("{}/task/{}", event.pid, event.tid))
    );
    let comm = fs::read_to_string("/proc/thread-self/comm").unwrap();
    assert_eq!(event.comm(), comm.trim_end());

    assert!(session.poll(Duration::ZERO).unwrap().is_empty());
    assert_eq!(
        session.lookup(id, None).unwrap_err().kind(),
        ErrorKind::NotFound
    );
    let descriptor = fs::read_link(format!("/proc/self/fd/{}", session.as_fd().as_raw_fd()));
    assert_eq!(descriptor.unwrap().to_str(), Some("anon_inode:[eventpoll]"));
}

#[test]
#[ignore = "needs a daemon"]
fn every_event_is_delivered_or_reported_lost() {
    const EMITTED: u64 = 20_000; // more than the ring holds, and nothing empties it meanwhile
    let (rig, session) = Rig::bound(
        options()
            .poll_events(true)
            .ring_size(1 << 20)
            .no_thread(true),
    );
    let (mut values, mut lost) = (Vec::new(), 0);
    // A round loses nothing only if most of its calls fail, while the process is being indexed.
    for round in 0..10 {
        rig.emit(round * EMITTED..(round + 1) * EMITTED);
        for record in drain(&session) {
            match record {
                Record::Event(event) => values.push(event.value),
                Record::Loss(loss) => {
                    assert_eq!(
                        (loss.kind, loss.cause),
                        (LossKind::EVENTS, LossCause::CLIENT_SLOW)
                    );
                    lost += loss.count;
                }
                other => panic!("{other:?}"),
            }
        }
        if lost > 0 {
            break;
        }
    }
    let counters = session.counters().unwrap();
    let distinct: HashSet<_> = values.iter().collect();
    assert!(lost > 0 && distinct.len() == values.len());
    assert_eq!(
        (values.len() as u64 + lost, lost),
        (counters.ids, counters.lost_events)
    );
}

#[test]
#[ignore = "needs a daemon"]
fn words_are_addresses_or_stand_for_frames() {
    let rig = Rig::unbound();
    let session = options().connect().unwrap();
    session.bind(rig.program()).unwrap();

    // The daemon has to walk the first stack of a process that is not watched.
    let [whole] = rig.words()[..] else {
        panic!("several words");
    };
    let span = session.lookup_word(whole, PATIENCE).unwrap();
    assert_eq!(whole.stack_id(), Some(span.stack().id()));
    assert_eq!(span.frames().next().map(function), Some("probed"));
    assert_eq!(span.frames().len(), span.stack().frames().len());
    let addresses: Vec<_> = span.frames().map(|frame| Word(frame.ip)).collect();

    let third = Word(whole.0 & !(0xffff << 32) | 2 << 32);
    let span = session.lookup_word(third, PATIENCE).unwrap();
    let frames: Vec<_> = span
        .frames()
        .map(|frame| (frame.word, Word(frame.ip)))
        .collect();
    assert_eq!(frames, [(2, addresses[2])]);

    let indexed = (0..100).find_map(|_| {
        session.watch_pid(process::id()).unwrap();
        Some(rig.words()).filter(|words| !words[0].is_tagged())
    });
    assert_eq!(indexed.unwrap(), addresses[..4]);
    let error = session.lookup_word(addresses[0], None).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
#[ignore = "needs a daemon"]
fn errors_have_the_librarys_words() {
    #[track_caller]
    fn fails<T: std::fmt::Debug>(result: stackd::Result<T>, kind: ErrorKind, words: &str) {
        let error = result.unwrap_err();
        assert_eq!(io::Error::from_raw_os_error(error.errno()).kind(), kind);
        let error = io::Error::from(error);
        assert_eq!(error.kind(), kind);
        assert!(error.to_string().contains(words), "{error}");
    }
    use ErrorKind::{InvalidInput, NotFound};

    let absent = env::temp_dir().join(format!("absent-{}", process::id()));
    fails(
        options().socket_path(&absent).connect(),
        NotFound,
        "no daemon is running",
    );
    fails(options().socket_path("a\0b").connect(), InvalidInput, "NUL");
    fails(options().ring_size(3).connect(), InvalidInput, "ring_size");

    let session = options().connect().unwrap();
    fails(session.lookup(-ENOTCONN, None), NotFound, "not an id");
    fails(session.forget(1), NotFound, "not an id");
    fails(
        session.watch_pid(u32::MAX),
        InvalidInput,
        "4294967295 is not a process id",
    );
    fails(
        session.watch_cgroup(&absent),
        NotFound,
        "cannot open the cgroup",
    );
    fails(session.watch_file("/"), InvalidInput, "not a regular file");
    let error = session.bind(&session).unwrap_err();
    assert!(error.to_string().contains("program"), "{error}");
}

#[test]
#[ignore = "needs a daemon"]
fn threads_include_the_one_that_asks() {
    let (_rig, session) = Rig::bound(options());
    let own = stackd::Processes::One(process::id());
    let threads = session.threads(own, USER).unwrap();

    let task = fs::read_link("/proc/thread-self").unwrap();
    let is_own = |thread: &&stackd::Thread| task.ends_with(thread.event.tid.to_string());
    let asker = threads.iter().find(is_own).unwrap();
    let stack = session.lookup(asker.event.stack_id, PATIENCE).unwrap();
    assert!(stack.frames().any(|it| function(it) == "stackd_threads"));
    assert_eq!(asker.name(), asker.event.comm());
}
