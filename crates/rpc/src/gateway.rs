//! Pairs each kind of request with its gRPC method, for both the server and the client.

use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic::{Code, Response, Status};
use yarnflow_core::describe;
use yarnflow_core::protocol::{
    JobMasterRequest, MAX_MESSAGE_BYTES, ResourceManagerRequest, RpcError, TaskExecutorRequest,
};

use crate::inbox::Gateway;
use crate::wire::{Wire, pb};

/// The requests of one gateway.
pub(crate) trait GatewayRequest {
    async fn send(&self, channel: Channel, headers: MetadataMap) -> Result<pb::Reply, RpcError>;
}

macro_rules! gateway {
    ($request:ident, $service:path, $client:ty { $($variant:ident => $method:ident($pb:ident),)* }) => {
        #[tonic::async_trait]
        impl $service for Gateway<$request> {
            $(async fn $method(
                &self,
                request: tonic::Request<pb::$pb>,
            ) -> Result<Response<pb::Reply>, Status> {
                Ok(Response::new(self.answer(request, $request::$variant).await))
            })*
        }

        impl GatewayRequest for $request {
            async fn send(
                &self,
                channel: Channel,
                headers: MetadataMap,
            ) -> Result<pb::Reply, RpcError> {
                let mut client = <$client>::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
                let response = match self {
                    $(Self::$variant(body) => client.$method(seal(headers, body.encode())?).await,)*
                };
                response.map(Response::into_inner).map_err(|status| failure(&status))
            }
        }
    };
}

gateway!(
    ResourceManagerRequest,
    pb::resource_manager_server::ResourceManager,
    pb::resource_manager_client::ResourceManagerClient<Channel> {
        RegisterJobMaster => register_job_master(JobInfo),
        DeclareRequiredResources => declare_required_resources(Requirement),
        RegisterTaskExecutor => register_task_executor(Registration),
        SendSlotReport => send_slot_report(SlotReport),
        DisconnectTaskExecutor => disconnect_task_executor(WorkerLoss),
    }
);

gateway!(
    JobMasterRequest,
    pb::job_master_server::JobMaster,
    pb::job_master_client::JobMasterClient<Channel> {
        RegisterTaskExecutor => register_task_executor(WorkerInfo),
        OfferSlots => offer_slots(SlotOffer),
        FailSlots => fail_slots(SlotFailure),
        WorkerLost => worker_lost(WorkerLoss),
        Heartbeat => heartbeat(Supply),
        UpdateTasks => update_tasks(TaskUpdate),
    }
);

gateway!(
    TaskExecutorRequest,
    pb::task_executor_server::TaskExecutor,
    pb::task_executor_client::TaskExecutorClient<Channel> {
        RequestSlots => request_slots(SlotRequest),
        ReportSlots => report_slots(SlotQuery),
        FreeSlot => free_slot(Id),
        SubmitTasks => submit_tasks(Submission),
        Direct => direct(Directive),
        Heartbeat => heartbeat(Heartbeat),
    }
);

fn seal<M: Message>(headers: MetadataMap, body: M) -> Result<tonic::Request<M>, RpcError> {
    if body.encoded_len() > MAX_MESSAGE_BYTES {
        return Err(RpcError::TooLarge);
    }
    Ok(tonic::Request::from_parts(headers, tonic::Extensions::new(), body))
}

/// What it means that a call ended without a reply.
pub(crate) fn failure(status: &Status) -> RpcError {
    match (status.code(), std::error::Error::source(status)) {
        // tonic's code for a message above the decoding limit.
        (Code::OutOfRange, _) => RpcError::TooLarge,
        // Only the transport's errors have a source.
        (_, Some(source)) => RpcError::Unreachable(describe(source)),
        (code, None) => RpcError::Malformed(format!("{code}: {}", status.message())),
    }
}
