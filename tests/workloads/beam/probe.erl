%% Reports stacks as tests/integration/harness/interpreters.py expects.
-module(probe).
-export([start/0, here/0, here/1, stop/0, toggle_steps/0]).
-export([normal/1, dirty_cpu/1, dirty_io/1, later/1]).

start() ->
    ok = erlang:load_nif(os:getenv("PROBE_LIBRARY"), 0),
    erlang:system_flag(backtrace_depth, 64),
    Map = "/tmp/perf-" ++ os:getpid() ++ ".map",
    [ok = file:delete(Map) || init:get_argument(remove_perf_map) =/= error],
    stop().

here() -> here(normal).

%% One line, so that the traceback and the NIF have the same caller.
here(Nif) -> ?MODULE:Nif(report(Nif, process_info(self(), current_stacktrace))), ok.

report(Nif, {current_stacktrace, Trace}) ->
    Number = erlang:unique_integer([positive]),
    Innermost = {?MODULE, case Nif of later -> resumed; _ -> Nif end, 1, []},
    Frames = lists:join(",", [frame(It) || It <- [Innermost | Trace]]),
    io:format("[~s,~b,[~s]]~n", [os:getpid(), Number, Frames]),
    Number.

frame({Module, Function, Arity, Place}) ->
    Name = atom_to_list(Module) ++ ":" ++ atom_to_list(Function) ++ "/" ++ integer_to_list(Arity),
    Line = proplists:get_value(line, Place, 0),
    io_lib:format("[~s,~s,~b]", [json(Name), json(proplists:get_value(file, Place)), Line]).

json(undefined) -> "null";
json(Text) ->
    Units = unicode:characters_to_binary(Text, unicode, utf16),
    [$", [io_lib:format("\\u~4.16.0b", [It]) || <<It:16>> <= Units], $"].

normal(_) -> erlang:nif_error(not_loaded).
dirty_cpu(_) -> erlang:nif_error(not_loaded).
dirty_io(_) -> erlang:nif_error(not_loaded).
later(_) -> erlang:nif_error(not_loaded).
stop() -> erlang:nif_error(not_loaded).
toggle_steps() -> erlang:nif_error(not_loaded).
