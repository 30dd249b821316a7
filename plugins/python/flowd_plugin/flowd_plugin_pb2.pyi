from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Arg(_message.Message):
    __slots__ = ["value"]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    value: bytes
    def __init__(self, value: _Optional[bytes] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ["args", "message"]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    args: _containers.RepeatedCompositeFieldContainer[Arg]
    message: Message
    def __init__(self, message: _Optional[_Union[Message, _Mapping]] = ..., args: _Optional[_Iterable[_Union[Arg, _Mapping]]] = ...) -> None: ...

class CheckRequest(_message.Message):
    __slots__ = ["config", "name", "subject"]
    class Subject(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    CONFIG: CheckRequest.Subject
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    HANDLER: CheckRequest.Subject
    NAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE: CheckRequest.Subject
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    config: Config
    name: str
    subject: CheckRequest.Subject
    def __init__(self, subject: _Optional[_Union[CheckRequest.Subject, str]] = ..., name: _Optional[str] = ..., config: _Optional[_Union[Config, _Mapping]] = ...) -> None: ...

class CloseHandlerRequest(_message.Message):
    __slots__ = ["handler"]
    HANDLER_FIELD_NUMBER: _ClassVar[int]
    handler: int
    def __init__(self, handler: _Optional[int] = ...) -> None: ...

class Config(_message.Message):
    __slots__ = ["fixed", "per_message"]
    FIXED_FIELD_NUMBER: _ClassVar[int]
    PER_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    fixed: bytes
    per_message: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, fixed: _Optional[bytes] = ..., per_message: _Optional[_Iterable[str]] = ...) -> None: ...

class DescribeRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class DescribeResponse(_message.Message):
    __slots__ = ["config_spec", "handler_specs", "source_specs"]
    CONFIG_SPEC_FIELD_NUMBER: _ClassVar[int]
    HANDLER_SPECS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_SPECS_FIELD_NUMBER: _ClassVar[int]
    config_spec: bytes
    handler_specs: _containers.RepeatedScalarFieldContainer[bytes]
    source_specs: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, config_spec: _Optional[bytes] = ..., handler_specs: _Optional[_Iterable[bytes]] = ..., source_specs: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Env(_message.Message):
    __slots__ = ["max_message_size", "owner", "until_idle"]
    MAX_MESSAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    UNTIL_IDLE_FIELD_NUMBER: _ClassVar[int]
    max_message_size: int
    owner: str
    until_idle: bool
    def __init__(self, owner: _Optional[str] = ..., max_message_size: _Optional[int] = ..., until_idle: bool = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ["kind", "retry_after_nanos", "text"]
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    AMBIGUOUS: Failure.Kind
    FAILED: Failure.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    REJECTED: Failure.Kind
    RETRY_AFTER_NANOS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    UNAVAILABLE: Failure.Kind
    kind: Failure.Kind
    retry_after_nanos: int
    text: bytes
    def __init__(self, kind: _Optional[_Union[Failure.Kind, str]] = ..., text: _Optional[bytes] = ..., retry_after_nanos: _Optional[int] = ...) -> None: ...

class HandleRequest(_message.Message):
    __slots__ = ["calls", "handler", "replies", "timeout_nanos"]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    HANDLER_FIELD_NUMBER: _ClassVar[int]
    REPLIES_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_NANOS_FIELD_NUMBER: _ClassVar[int]
    calls: _containers.RepeatedCompositeFieldContainer[Call]
    handler: int
    replies: bool
    timeout_nanos: int
    def __init__(self, handler: _Optional[int] = ..., replies: bool = ..., timeout_nanos: _Optional[int] = ..., calls: _Optional[_Iterable[_Union[Call, _Mapping]]] = ...) -> None: ...

class HandleResponse(_message.Message):
    __slots__ = ["results"]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ...) -> None: ...

class Header(_message.Message):
    __slots__ = ["name", "value"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    value: bytes
    def __init__(self, name: _Optional[bytes] = ..., value: _Optional[bytes] = ...) -> None: ...

class Message(_message.Message):
    __slots__ = ["attempt", "body", "correlation_id", "destination", "expires_at", "headers", "id", "origin", "priority", "redelivered", "reply_to", "status", "timestamp"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    CORRELATION_ID_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    REDELIVERED_FIELD_NUMBER: _ClassVar[int]
    REPLY_TO_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    body: bytes
    correlation_id: bytes
    destination: bytes
    expires_at: int
    headers: _containers.RepeatedCompositeFieldContainer[Header]
    id: bytes
    origin: Origin
    priority: int
    redelivered: bool
    reply_to: bytes
    status: int
    timestamp: int
    def __init__(self, id: _Optional[bytes] = ..., body: _Optional[bytes] = ..., headers: _Optional[_Iterable[_Union[Header, _Mapping]]] = ..., timestamp: _Optional[int] = ..., attempt: _Optional[int] = ..., redelivered: bool = ..., destination: _Optional[bytes] = ..., priority: _Optional[int] = ..., correlation_id: _Optional[bytes] = ..., reply_to: _Optional[bytes] = ..., expires_at: _Optional[int] = ..., status: _Optional[int] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ...) -> None: ...

class OpenHandlerRequest(_message.Message):
    __slots__ = ["config", "env", "handler", "name", "timeout_nanos"]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    HANDLER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_NANOS_FIELD_NUMBER: _ClassVar[int]
    config: Config
    env: Env
    handler: int
    name: str
    timeout_nanos: int
    def __init__(self, handler: _Optional[int] = ..., name: _Optional[str] = ..., env: _Optional[_Union[Env, _Mapping]] = ..., config: _Optional[_Union[Config, _Mapping]] = ..., timeout_nanos: _Optional[int] = ...) -> None: ...

class Origin(_message.Message):
    __slots__ = ["file", "line", "method", "params", "path", "query", "remote_addr"]
    FILE_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    REMOTE_ADDR_FIELD_NUMBER: _ClassVar[int]
    file: bytes
    line: int
    method: bytes
    params: _containers.RepeatedCompositeFieldContainer[Header]
    path: bytes
    query: _containers.RepeatedCompositeFieldContainer[Header]
    remote_addr: bytes
    def __init__(self, remote_addr: _Optional[bytes] = ..., method: _Optional[bytes] = ..., path: _Optional[bytes] = ..., params: _Optional[_Iterable[_Union[Header, _Mapping]]] = ..., query: _Optional[_Iterable[_Union[Header, _Mapping]]] = ..., file: _Optional[bytes] = ..., line: _Optional[int] = ...) -> None: ...

class Problem(_message.Message):
    __slots__ = ["setting", "text"]
    SETTING_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    setting: str
    text: bytes
    def __init__(self, setting: _Optional[str] = ..., text: _Optional[bytes] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ["body", "drop", "envelope", "failure"]
    BODY_FIELD_NUMBER: _ClassVar[int]
    DROP_FIELD_NUMBER: _ClassVar[int]
    ENVELOPE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    body: bytes
    drop: bool
    envelope: Message
    failure: Failure
    def __init__(self, body: _Optional[bytes] = ..., envelope: _Optional[_Union[Message, _Mapping]] = ..., drop: bool = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class SourceCommand(_message.Message):
    __slots__ = ["answer", "start", "stop"]
    class Answer(_message.Message):
        __slots__ = ["failure", "position", "request", "safe"]
        FAILURE_FIELD_NUMBER: _ClassVar[int]
        POSITION_FIELD_NUMBER: _ClassVar[int]
        REQUEST_FIELD_NUMBER: _ClassVar[int]
        SAFE_FIELD_NUMBER: _ClassVar[int]
        failure: Failure
        position: bytes
        request: int
        safe: int
        def __init__(self, request: _Optional[int] = ..., safe: _Optional[int] = ..., position: _Optional[bytes] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...
    class Start(_message.Message):
        __slots__ = ["config", "credit", "env", "name"]
        CONFIG_FIELD_NUMBER: _ClassVar[int]
        CREDIT_FIELD_NUMBER: _ClassVar[int]
        ENV_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        config: Config
        credit: int
        env: Env
        name: str
        def __init__(self, name: _Optional[str] = ..., env: _Optional[_Union[Env, _Mapping]] = ..., config: _Optional[_Union[Config, _Mapping]] = ..., credit: _Optional[int] = ...) -> None: ...
    class Stop(_message.Message):
        __slots__ = []
        def __init__(self) -> None: ...
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    answer: SourceCommand.Answer
    start: SourceCommand.Start
    stop: SourceCommand.Stop
    def __init__(self, start: _Optional[_Union[SourceCommand.Start, _Mapping]] = ..., stop: _Optional[_Union[SourceCommand.Stop, _Mapping]] = ..., answer: _Optional[_Union[SourceCommand.Answer, _Mapping]] = ...) -> None: ...

class SourceRequest(_message.Message):
    __slots__ = ["cancel", "done", "emit", "id", "load", "reject", "save"]
    class Cancel(_message.Message):
        __slots__ = []
        def __init__(self) -> None: ...
    class Done(_message.Message):
        __slots__ = ["failure"]
        FAILURE_FIELD_NUMBER: _ClassVar[int]
        failure: Failure
        def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...
    class Emit(_message.Message):
        __slots__ = ["messages"]
        MESSAGES_FIELD_NUMBER: _ClassVar[int]
        messages: _containers.RepeatedCompositeFieldContainer[Message]
        def __init__(self, messages: _Optional[_Iterable[_Union[Message, _Mapping]]] = ...) -> None: ...
    class Load(_message.Message):
        __slots__ = []
        def __init__(self) -> None: ...
    class Reject(_message.Message):
        __slots__ = ["cause", "message"]
        CAUSE_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        cause: bytes
        message: Message
        def __init__(self, message: _Optional[_Union[Message, _Mapping]] = ..., cause: _Optional[bytes] = ...) -> None: ...
    class Save(_message.Message):
        __slots__ = ["position"]
        POSITION_FIELD_NUMBER: _ClassVar[int]
        position: bytes
        def __init__(self, position: _Optional[bytes] = ...) -> None: ...
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    EMIT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    LOAD_FIELD_NUMBER: _ClassVar[int]
    REJECT_FIELD_NUMBER: _ClassVar[int]
    SAVE_FIELD_NUMBER: _ClassVar[int]
    cancel: SourceRequest.Cancel
    done: SourceRequest.Done
    emit: SourceRequest.Emit
    id: int
    load: SourceRequest.Load
    reject: SourceRequest.Reject
    save: SourceRequest.Save
    def __init__(self, id: _Optional[int] = ..., emit: _Optional[_Union[SourceRequest.Emit, _Mapping]] = ..., reject: _Optional[_Union[SourceRequest.Reject, _Mapping]] = ..., load: _Optional[_Union[SourceRequest.Load, _Mapping]] = ..., save: _Optional[_Union[SourceRequest.Save, _Mapping]] = ..., cancel: _Optional[_Union[SourceRequest.Cancel, _Mapping]] = ..., done: _Optional[_Union[SourceRequest.Done, _Mapping]] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ["problems"]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    problems: _containers.RepeatedCompositeFieldContainer[Problem]
    def __init__(self, problems: _Optional[_Iterable[_Union[Problem, _Mapping]]] = ...) -> None: ...
