%% Prints its own backtrace, and waits there for its input, on a dirty scheduler.
-module(hung).
-export([start/0]).

report() ->
    {current_stacktrace, Frames} = process_info(self(), current_stacktrace),
    [io:format("~s:~b ", [Name, proplists:get_value(line, Place)])
     || {hung, Name, _, Place} <- Frames, Name =/= report],
    io:format("~n"),
    1.

inner(Input) ->
    {ok, _} = file:read(Input, report()).

outer(Input) ->
    {ok, _} = inner(Input).

start() ->
    {ok, Input} = file:open("/dev/stdin", [raw, read]),
    {ok, _} = outer(Input).
